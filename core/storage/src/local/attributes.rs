//! Carries the owner, mode and access control lists of a replaced file over to its replacement.

use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
use std::path::Path;

/// With an access control list, the group bits of a mode are its mask. A mode without its list
/// would grant those bits to the owning group.
const ACL_ATTRIBUTES: [&str; 2] = ["system.posix_acl_access", "system.posix_acl_default"];
/// The limit of Linux on the value of an extended attribute.
const MAX_ATTRIBUTE_BYTES: usize = 64 << 10;

pub(super) struct Attributes {
    user_id: u32,
    group_id: u32,
    pub(super) mode: u32,
    access_control_lists: Vec<(&'static str, Vec<u8>)>,
}

impl Attributes {
    pub(super) fn read(path: &Path) -> io::Result<Self> {
        let metadata = fs::metadata(path)?;
        let mut buffer = vec![0; MAX_ATTRIBUTE_BYTES];
        let read_attribute = |name| {
            let len = rustix::fs::getxattr(path, name, &mut buffer[..]).ok()?;
            Some((name, buffer[..len].to_vec()))
        };
        Ok(Self {
            user_id: metadata.uid(),
            group_id: metadata.gid(),
            mode: metadata.mode() & 0o7777,
            access_control_lists: ACL_ATTRIBUTES.into_iter().filter_map(read_attribute).collect(),
        })
    }

    /// Sets the mode, and the owner and group where the process may.
    pub(super) fn apply(&self, file: &File) -> io::Result<()> {
        let current = file.metadata()?;
        let mut mode = self.mode;
        if current.gid() != self.group_id && fchown(file, None, Some(self.group_id)).is_err() {
            mode &= !0o2000;
        }
        for (name, value) in &self.access_control_lists {
            rustix::fs::fsetxattr(file, *name, value, rustix::fs::XattrFlags::empty())?;
        }
        if current.uid() != self.user_id && fchown(file, Some(self.user_id), None).is_err() {
            mode &= !0o4000;
        }
        // File systems with fixed modes, such as FAT, refuse any `chmod`.
        if file.metadata()?.mode() & 0o7777 != mode {
            file.set_permissions(Permissions::from_mode(mode))?;
        }
        Ok(())
    }
}
