//! Determines whether this login is in the group of the service that the Debian package installs.

use crate::init::SERVICE_LAB_DIRECTORY;
use rustix::process::{Gid, getegid, geteuid, getgroups};
use std::os::unix::fs::MetadataExt;

/// The shell command that adds this login to the service's group.
pub(super) const JOIN_GROUP_COMMAND: &str = "sudo adduser \"$USER\" operant && newgrp operant";

/// Returns whether the package is installed, and this process is neither root nor in its group.
pub(super) fn is_outside_service_group() -> bool {
    let Ok(metadata) = std::fs::metadata(SERVICE_LAB_DIRECTORY) else {
        return false;
    };
    let service_group = Gid::from_raw(metadata.gid());
    if geteuid().is_root() || getegid() == service_group {
        return false;
    }
    getgroups().is_ok_and(|groups| !groups.contains(&service_group))
}

/// Appends the command that joins the service's group to `message`, if that would remedy `error`.
pub(crate) fn append_group_hint(message: String, error: &anyhow::Error) -> String {
    if error.chain().any(is_permission_denied) && is_outside_service_group() {
        return format!(
            "{message}\nThis login is not in the group operant. Log in again if you have just joined it, or run: {JOIN_GROUP_COMMAND}"
        );
    }
    message
}

fn is_permission_denied(cause: &(dyn std::error::Error + 'static)) -> bool {
    match cause.downcast_ref::<std::io::Error>() {
        Some(error) => error.kind() == std::io::ErrorKind::PermissionDenied,
        None => false,
    }
}
