//! Instructions that give the daemon write access to the backup's directory.

use rustix::process::{getgid, getuid};
use std::io::ErrorKind;
use std::path::Path;

/// The directories that the systemd unit hides from the service.
const DIRECTORIES_HIDDEN_BY_SYSTEMD: [&str; 3] = ["/home", "/root", "/tmp"];
/// The directories in which a desktop mounts drives, as `USER/LABEL`.
const DESKTOP_MOUNT_DIRECTORIES: [&str; 2] = ["/media", "/run/media"];
/// The `statfs` types of the file systems whose files all belong to the user in the mount options.
const OWNERLESS_FILE_SYSTEMS: [u32; 6] = [
    0x4d44,      // FAT
    0x2011_bab0, // exFAT
    0x7366_746e, // NTFS
    0x6573_5546, // FUSE
    0xff53_4d42, // CIFS
    0xfe53_4d42, // SMB2
];

/// Returns the remedy for an error of `error_kind` in `directory`, if the cause is a lack of access.
pub(super) fn suggest_access_error_remedy(
    directory: &Path,
    error_kind: ErrorKind,
) -> Option<String> {
    let is_service = std::env::var_os("NOTIFY_SOCKET").is_some();
    if is_service && is_hidden_by_systemd(directory) {
        return Some(
            "name a directory under /mnt or /srv in the rack file, as the service cannot see this one"
                .to_owned(),
        );
    }

    let quoted_path = shell_words::quote(directory.to_str()?);
    let user_id = getuid().as_raw();
    let group_id = getgid().as_raw();
    match error_kind {
        ErrorKind::PermissionDenied if is_desktop_mount(directory) => Some(format!(
            "sudo mkdir -p /mnt/copy && findmnt -no UUID -T {quoted_path} | sed 's|.*|UUID=& /mnt/copy auto nofail,x-systemd.automount 0 2|' \
             | sudo tee -a /etc/fstab; then restart the PC, and name /mnt/copy in the rack file"
        )),
        ErrorKind::PermissionDenied if is_on_ownerless_file_system(directory) => Some(format!(
            "add uid={user_id},gid={group_id} to the options of its drive in /etc/fstab, and mount it again"
        )),
        ErrorKind::PermissionDenied => {
            Some(format!("sudo chown -R {user_id}:{group_id} {quoted_path}"))
        }
        ErrorKind::ReadOnlyFilesystem if is_service => Some(format!(
            "unless its drive is read-only, run `sudo systemctl edit operant`, add ReadWritePaths={quoted_path} under [Service], and restart it"
        )),
        _ => None,
    }
}

fn is_hidden_by_systemd(directory: &Path) -> bool {
    DIRECTORIES_HIDDEN_BY_SYSTEMD
        .iter()
        .any(|prefix| directory.starts_with(prefix))
}

/// Returns whether `directory` is on a drive that is mounted for one user's login session.
fn is_desktop_mount(directory: &Path) -> bool {
    for prefix in DESKTOP_MOUNT_DIRECTORIES {
        if let Ok(relative_path) = directory.strip_prefix(prefix) {
            return relative_path.iter().count() > 1;
        }
    }
    false
}

fn is_on_ownerless_file_system(directory: &Path) -> bool {
    match rustix::fs::statfs(directory) {
        Ok(file_system) => OWNERLESS_FILE_SYSTEMS.contains(&(file_system.f_type as u32)),
        Err(_) => false,
    }
}
