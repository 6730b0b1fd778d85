//! Checks in sysfs that each USB controller has enough endpoints, and that no board can be suspended.

use super::Problem;
use crate::output::format_count;
use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

/// The fewest endpoints that any common controller supports.
const ENDPOINT_LIMIT: usize = 64;

/// The load on one USB controller.
#[derive(Default)]
struct ControllerUsage {
    board_count: usize,
    endpoint_count: usize,
}

/// Returns the problems with the USB devices.
///
/// `devices_directory` has a symbolic link to each device, and to each of its interfaces.
pub(super) fn check_usb(devices_directory: &Path) -> Vec<Problem> {
    let devices: Vec<PathBuf> = list_entries(devices_directory)
        .iter()
        .filter_map(|link| link.canonicalize().ok())
        .collect();

    let mut problems = Vec::new();
    if devices
        .iter()
        .any(|device| is_board(device) && has_attribute(device, "power/control", "auto"))
    {
        problems.push(Problem::new(
            "Linux may suspend a board's port",
            "sudo cp systemd/70-operant.rules /etc/udev/rules.d, from Operant's source; \
             then plug the boards in again",
        ));
    }
    for (controller, usage) in count_usage_by_controller(&devices) {
        if usage.board_count > 0
            && usage.endpoint_count > ENDPOINT_LIMIT
            && let Some(name) = controller.file_name()
        {
            let cause = format!(
                "controller {} has {} and {} endpoints in use; some have only {ENDPOINT_LIMIT}",
                name.display(),
                format_count(usage.board_count, "board"),
                usage.endpoint_count
            );
            let remedy = "lsusb --tree; move a hub to another controller, or add a USB card";
            problems.push(Problem::new(cause, remedy));
        }
    }
    problems
}

/// Returns the load that `devices` put on each controller, by the controller's directory.
fn count_usage_by_controller(devices: &[PathBuf]) -> BTreeMap<&Path, ControllerUsage> {
    let mut usage_by_controller = BTreeMap::<&Path, ControllerUsage>::new();
    for device in devices {
        let Some(controller) = find_controller(device) else {
            continue;
        };
        let usage = usage_by_controller.entry(controller).or_default();
        if is_board(device) {
            usage.board_count += 1;
        }
        usage.endpoint_count += list_entries(device)
            .iter()
            .filter(|entry| has_name_prefix(entry, "ep_"))
            .count();
    }
    usage_by_controller
}

/// Returns the directory of the controller of `device`, which is the parent of its root hub.
fn find_controller(device: &Path) -> Option<&Path> {
    let root_hub = device
        .ancestors()
        .find(|ancestor| has_name_prefix(ancestor, "usb"))?;
    root_hub.parent()
}

fn is_board(device: &Path) -> bool {
    has_attribute(device, "product", operant_board::USB_PRODUCT)
}

/// Returns whether the sysfs file `attribute` of `device` contains `expected_value`.
fn has_attribute(device: &Path, attribute: &str, expected_value: &str) -> bool {
    fs::read_to_string(device.join(attribute)).is_ok_and(|value| value.trim() == expected_value)
}

fn has_name_prefix(path: &Path, prefix: &str) -> bool {
    let name = path.file_name().unwrap_or_default();
    name.to_string_lossy().starts_with(prefix)
}

/// Returns the paths in `directory`, or none if it cannot be read.
fn list_entries(directory: &Path) -> Vec<PathBuf> {
    match fs::read_dir(directory) {
        Ok(entries) => entries.flatten().map(|entry| entry.path()).collect(),
        Err(_) => Vec::new(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use itertools::Itertools;

    #[test]
    fn seventeen_boards_are_too_many_for_one_controller_but_not_for_two() {
        for (controller_count, is_over_limit) in [(1, true), (2, false)] {
            let root = tempfile::tempdir().unwrap();
            let links = root.path().join("links");
            fs::create_dir(&links).unwrap();
            for board in 0..17 {
                let bus = board % controller_count;
                let device = root.path().join(format!("pci{bus}/usb{bus}/{bus}-{board}"));
                let interface = device.join(format!("{bus}-{board}:1.0"));
                for endpoint in [
                    device.join("ep_00"),
                    interface.join("ep_01"),
                    interface.join("ep_81"),
                    interface.join("ep_82"),
                ] {
                    fs::create_dir_all(endpoint).unwrap();
                }
                fs::write(device.join("product"), "Operant board\n").unwrap();
                for path in [device, interface] {
                    std::os::unix::fs::symlink(&path, links.join(path.file_name().unwrap()))
                        .unwrap();
                }
            }
            let causes = check_usb(&links)
                .into_iter()
                .map(|problem| problem.cause)
                .join("");
            assert_eq!(
                causes.contains("pci0 has 17 boards and 68 endpoints"),
                is_over_limit,
                "{causes}"
            );
            assert_eq!(causes.is_empty(), !is_over_limit);
        }
    }
}
