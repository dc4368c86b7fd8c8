//! What replacing local files must preserve, and what it must clean up.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown, symlink};
use std::path::Path;
use std::time::Duration;

use sortless::Context;

use crate::child_process::{create_child_command, get_child_directory, wait_until};
use crate::contract::Store;

fn list_names(directory: &Path) -> Vec<String> {
    let entries = fs::read_dir(directory).unwrap();
    let mut names: Vec<_> =
        entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

#[test]
fn a_descriptor_path_appends_where_the_shell_does() {
    if get_child_directory().is_some() {
        let cx = Context::new().unwrap();
        for path in ["/dev/stdout", "/dev/fd/1", "/dev/stderr", "/dev/fd/3", "link"] {
            cx.items([format!("row for {path}")]).write_lines(path).unwrap();
        }
        return;
    }
    let store = Store::local();
    store.put("all.log", &["earlier"]);
    symlink("/dev/stdout", store.directory.join("link")).unwrap();
    let shell = ["sh", "-c", r#""$0" "$@" >> all.log 2>&1 3>&1"#];
    let mut command = create_child_command(&shell, &store.directory);
    assert!(command.current_dir(&store.directory).status().unwrap().success());
    let log = fs::read_to_string(store.directory.join("all.log")).unwrap();
    assert!(log.starts_with("earlier\n"), "{log}");
    assert_eq!(log.matches("row for").count(), 5, "{log}");
}

#[test]
fn the_mode_and_the_owner_are_kept() {
    let store = Store::local();
    store.put("file", &["old"]);
    store.put("parts/part-000003.txt", &["old"]);
    let get_attributes = |name: &str| {
        let metadata = fs::metadata(store.directory.join(name)).unwrap();
        (metadata.mode() & 0o7777, metadata.uid(), metadata.gid())
    };
    for (name, mode) in [("file", 0o640), ("parts", 0o2750), ("parts/part-000003.txt", 0o600)] {
        // Only root can give a file away. For other users the owner is trivially the same.
        _ = chown(store.directory.join(name), Some(1234), Some(5678));
        fs::set_permissions(store.directory.join(name), Permissions::from_mode(mode)).unwrap();
    }
    let expected = ["file", "parts", "parts/part-000003.txt"].map(get_attributes);
    store.write("file", &["new"]).unwrap();
    store.write("parts/", &["new"]).unwrap();
    assert_eq!(["file", "parts", "parts/part-000000.txt"].map(get_attributes), expected);
}

#[test]
fn a_link_is_followed_whether_or_not_its_target_exists() {
    let store = Store::local();
    fs::create_dir(store.directory.join("real")).unwrap();
    symlink("real/file", store.directory.join("second")).unwrap();
    symlink("second", store.directory.join("file")).unwrap();
    symlink("real/parts", store.directory.join("parts")).unwrap();
    for row in ["created", "replaced"] {
        store.write("file", &[row]).unwrap();
        store.write("parts/", &[row]).unwrap();
        assert_eq!(store.read("real").unwrap(), [row; 2]);
        assert!(["file", "second", "parts"].iter().all(|it| store.directory.join(it).is_symlink()));
    }
    symlink("missing/file", store.directory.join("nowhere")).unwrap();
    store.assert_refused("nowhere", "missing does not exist");
    symlink("cycle", store.directory.join("cycle")).unwrap();
    store.assert_refused("cycle", "symbolic links");
    store.assert_refused(&"x".repeat(300), "name too long");
}

#[test]
fn the_next_write_removes_the_files_of_a_killed_job_but_not_of_a_live_one() {
    if let Some(directory) = get_child_directory() {
        let output = directory.join(std::env::var("OUTPUT").unwrap());
        let rows = Context::new().unwrap().range(0..1).map(move |_| {
            File::create(directory.join("../running")).unwrap();
            std::thread::sleep(Duration::from_secs(120));
            String::new()
        });
        return rows.write_lines(output).unwrap();
    }
    for output in ["killed.txt", "killed/"] {
        let store = Store::local();
        store.put("out/other.txt", &[]);
        let directory = store.directory.join("out");
        let mut child =
            create_child_command(&[], &directory).env("OUTPUT", output).spawn().unwrap();
        wait_until(|| store.directory.join("running").exists());
        let staged_files = store.list_files("out");
        assert!(staged_files.len() > 1, "{staged_files:?}");

        store.write("out/other.txt", &[]).unwrap();
        let files_while_alive = store.list_files("out");
        child.kill().and_then(|()| child.wait()).unwrap();
        assert_eq!(files_while_alive, staged_files);

        store.write("out/other.txt", &[]).unwrap();
        assert_eq!(list_names(&directory), ["other.txt"]);
    }
}

#[test]
fn concurrent_writers_share_a_directory() {
    let store = Store::local();
    std::thread::scope(|scope| {
        for name in ["a", "b", "c/", "d/"] {
            let store = &store;
            scope.spawn(move || (0..50).for_each(|_| store.write(name, &[name]).unwrap()));
        }
    });
    assert_eq!(store.read("").unwrap(), ["a", "b", "c/", "d/"]);
    assert_eq!(list_names(&store.directory), ["a", "b", "c", "d"]);
}

#[test]
fn the_working_directory_can_be_the_output() {
    if get_child_directory().is_some() {
        let cx = Context::new().unwrap();
        cx.items(["row".to_owned()]).write_lines("./").unwrap();
        return assert_eq!(cx.lines("*.txt").collect().unwrap(), ["row"]);
    }
    let store = Store::local();
    store.put("parts/part-000001.txt", &["old"]);
    let directory = store.directory.join("parts");
    assert!(
        create_child_command(&[], &directory).current_dir(&directory).status().unwrap().success()
    );
    assert_eq!(list_names(&directory), ["part-000000.txt"]);
    assert_eq!(list_names(&store.directory), ["parts"]);
}

#[test]
fn partitions_stay_parts_through_row_wise_operators_and_clones() {
    let store = Store::local();
    let partitioned = store.cx.range(0..90).key_by(|n| n).partition_by(4, |n| 2 * (n as usize % 2));
    let lines = partitioned.values().map(|n| (n % 3).to_string());
    for lines in [lines.clone(), lines.clone().filter(|_| true)] {
        lines.write_lines(store.get_path("parts/")).unwrap();
        let count_rows = |name: &String| store.read(&format!("parts/{name}")).unwrap().len();
        assert_eq!(
            Vec::from_iter(store.list_files("parts").iter().map(count_rows)),
            [45, 0, 45, 0]
        );
    }
    // The new keys are spread over the old partitions.
    assert_eq!(lines.key_by(|line| line.to_owned()).count_by_key().count().unwrap(), 3);
}
