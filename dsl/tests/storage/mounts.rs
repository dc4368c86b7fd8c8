//! Outputs that cannot be replaced by one rename, as in containers. Each test mounts in a private
//! namespace, which needs privileges, so they run only with `--ignored`.

use std::process::Command;

use crate::child_process::{create_child_command, get_child_directory};
use crate::contract::Store;

/// Runs `script` and then `check` in a new mount namespace. `prefix` drops privileges if it is not empty.
fn run_with_mounts(script: &str, prefix: &str, check: impl FnOnce(&Store)) {
    if let Some(directory) = get_child_directory() {
        let root = directory.display().to_string();
        return check(&Store { root, directory, ..Store::local() });
    }
    let directory = tempfile::tempdir().unwrap();
    let script = format!(r#"set -e; {script}; exec {prefix} "$0" "$@""#);
    let wrapper = ["unshare", "--mount", "sh", "-c", &script];
    let mut command: Command = create_child_command(&wrapper, directory.path());
    assert!(command.current_dir(&directory).status().unwrap().success());
}

fn check_parts_are_replaced(store: &Store, name: &str) {
    for row in ["first", "second"] {
        store.write(&format!("{name}/"), &[row]).unwrap();
        assert_eq!(store.read(name).unwrap(), [row]);
        assert_eq!(store.list_files(name), ["part-000000.txt"]);
    }
    assert!(!store.list_files("").iter().any(|path| path.contains(".sortless")));
}

#[test]
#[ignore = "needs mount privileges"]
fn a_mount_point_is_written() {
    let script = "mkdir volume bound source; mount -t tmpfs tmpfs volume; mkdir volume/lost+found; \
        mount --bind source bound; echo old > bound/part-000005.txt; \
        echo old > original; touch file; mount --bind original file";
    run_with_mounts(script, "", |store| {
        check_parts_are_replaced(store, "volume");
        assert!(store.directory.join("volume/lost+found").exists());
        check_parts_are_replaced(store, "bound");
        store.write("file", &["new"]).unwrap();
        assert_eq!(store.read("original").unwrap(), ["new"]);
    });
}

#[test]
#[ignore = "needs mount privileges"]
fn a_directory_in_a_lower_overlay_layer_is_written() {
    let script = "mkdir layers merged; mount -t tmpfs tmpfs layers; \
        mkdir -p layers/lower/parts layers/upper layers/work; echo old > layers/lower/parts/part-000005.txt; \
        mount -t overlay overlay -o lowerdir=layers/lower,upperdir=layers/upper,workdir=layers/work,redirect_dir=off merged";
    run_with_mounts(script, "", |store| check_parts_are_replaced(store, "merged/parts"));
}

#[test]
#[ignore = "needs mount privileges"]
fn a_read_only_mount_is_refused_before_the_job_runs() {
    let script =
        "mkdir parts; touch file; mount --bind -o ro parts parts; mount --bind -o ro file file";
    run_with_mounts(script, "", |store| {
        for name in ["parts/", "parts/new.txt", "file"] {
            store.assert_refused(name, "Read-only file system");
        }
    });
}

#[test]
#[ignore = "needs mount privileges"]
fn permissions_are_checked_before_the_job_runs() {
    let script = "mkdir -p locked/parts sticky foreign; echo old > locked/file; echo old > sticky/file; \
        chmod 555 locked; chown -R 1234 sticky foreign; chmod 1777 sticky";
    // User 0 without capabilities is subject to modes, and can still reach the test program.
    run_with_mounts(script, "setpriv --bounding-set -all --inh-caps -all", |store| {
        check_parts_are_replaced(store, "locked/parts");
        store.write("locked/file", &["new"]).unwrap();
        assert_eq!(store.read("locked/file").unwrap(), ["new"]);
        for name in ["locked/new.txt", "locked/new/", "foreign/", "sticky/file"] {
            store.assert_refused(name, "Permission denied");
        }
    });
}
