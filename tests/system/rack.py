"""A virtual PC whose disk loses what was not synced, and an emulated board on its USB port."""

import base64
import json
import shlex
import shutil
import socket
import subprocess
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

REPOSITORY = Path(__file__).resolve().parents[2]
TIMEOUT_S = 240
POLL_INTERVAL_S = 0.2
# The quirk keeps the boot ROM's transfers within the 64 KiB that our USB link carries.
KERNEL_ARGUMENTS = (
    "root=/dev/vda rw console=ttyS0 quiet mitigations=off fsck.mode=skip cryptomgr.notests "
    "usb-storage.quirks=2e8a:0003:m"
)
T = TypeVar("T")


def wait_until(description: str, probe: Callable[[], T | None]) -> T:
    """Calls `probe` until its result is true, and returns that result. Fails after TIMEOUT_S."""
    deadline = time.monotonic() + TIMEOUT_S
    while not (result := probe()):
        assert time.monotonic() < deadline, (
            f"timed out after {TIMEOUT_S} s waiting for {description}"
        )
        time.sleep(POLL_INTERVAL_S)
    return result


def find_only_file(directory: Path, pattern: str) -> Path:
    """Returns the file in `directory` that matches `pattern`, and fails unless there is just one."""
    paths = list(directory.glob(pattern))
    assert len(paths) == 1, f"expected one {pattern} in {directory}, found {paths}"
    return paths[0]


class EmulatedBoard:
    """A board that keeps its firmware, and nothing else, when it loses power."""

    def __init__(self, work_directory: Path) -> None:
        self.usb_socket = work_directory / "usb"
        self.flash_path = work_directory / "flash.uf2"
        self.power_on()

    def power_on(self) -> None:
        """Starts the emulator."""
        script = REPOSITORY / "hardware/firmware/emulator/js/plugged.js"
        self.process = subprocess.Popen(
            ["node", script, self.usb_socket, self.flash_path],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

    def power_off(self) -> None:
        """Kills the emulator."""
        self.process.kill()
        self.process.wait()

    def send_command(self, command: str) -> int:
        """Waits for the emulator to execute `command`, and returns the outputs' levels as bits."""
        assert self.process.stdin and self.process.stdout
        print(command, file=self.process.stdin, flush=True)
        return int(self.process.stdout.readline())

    def press_input(self, input_number: int) -> None:
        """Presses and releases the input `input_number`, which counts from 1."""
        self.send_command(f"press {input_number}")

    def disconnect_usb(self) -> None:
        """Disconnects the board from the PC, and leaves it powered."""
        self.send_command("cable 0")

    def connect_usb(self) -> None:
        """Connects the board to the PC again."""
        self.send_command("cable 1")

    def is_output_on(self, output_number: int) -> bool:
        """Returns whether the output `output_number`, which counts from 1, is on."""
        levels = self.send_command("look")
        return bool((levels >> (output_number - 1)) & 1)


@dataclass
class ScriptResult:
    """The outcome of a shell script on the virtual PC."""

    is_success: bool
    output: str


class VirtualPc:
    """A QEMU machine that runs the shell scripts that it receives on a serial port."""

    def __init__(self, guest_root: Path, package: Path, work_directory: Path) -> None:
        """Makes a disk image of `guest_root`, with `package` in the user's target directory."""
        self.guest_root = guest_root
        self.disk_image = work_directory / "disk"
        self.disk_socket = work_directory / "nbd"
        self.shell_socket = work_directory / "shell"
        self.usb_socket = work_directory / "usb"
        self.console_log = work_directory / "console"
        self.qemu_log = work_directory / "qemu"
        # The processes are in the order in which a power cut kills them.
        self.processes: list[subprocess.Popen[bytes]] = []

        package_directory = guest_root / "home/alice/target"
        shutil.rmtree(package_directory, ignore_errors=True)
        package_directory.mkdir()
        shutil.copy(package, package_directory)
        subprocess.run(
            ["mke2fs", "-q", "-t", "ext4", "-d", guest_root, self.disk_image, "4G"],
            check=True,
            stdout=subprocess.DEVNULL,
        )

    def power_on(self) -> None:
        """Boots the PC, with one more attempt if the emulated system hangs before its shell starts."""
        try:
            self.boot()
        except TimeoutError:
            console = self.console_log.read_text(errors="replace")
            print(f"The PC did not boot. Its console has:\n{console}", flush=True)
            self.cut_power()
            self.boot()

    def boot(self) -> None:
        """Starts the disk server and QEMU, and waits until the guest's shell is ready."""
        self.disk_socket.unlink(missing_ok=True)
        self.shell_socket.unlink(missing_ok=True)
        self.processes = [self.start_disk_server()]
        wait_until("the disk server", self.disk_socket.exists)
        self.processes.insert(0, self.start_qemu())
        wait_until("QEMU", self.shell_socket.exists)
        self.connect_shell()

    def start_disk_server(self) -> subprocess.Popen[bytes]:
        """Starts nbdkit with a cache that holds writes until a flush, and loses them if killed."""
        command = ["nbdkit", "--foreground", "--unix", str(self.disk_socket)]
        command += ["--filter=cache", "file", str(self.disk_image)]
        command += ["cache=writeback", "cache-min-block-size=4K"]
        return subprocess.Popen(command)

    def start_qemu(self) -> subprocess.Popen[bytes]:
        """Starts QEMU, with the console on its first serial port and the shell on its second."""
        kernel = find_only_file(self.guest_root, "boot/vmlinuz-*")
        initrd = find_only_file(self.guest_root, "boot/initrd.img-*")
        drive = f"file=nbd:unix:{self.disk_socket},format=raw,if=virtio,cache=writeback"
        usb_link = f"socket,id=usb,path={self.usb_socket},server=on,wait=off"
        command = ["qemu-system-x86_64", "-machine", "q35,accel=tcg,sata=off"]
        command += ["-smp", "2", "-m", "1024", "-display", "none"]
        command += ["-kernel", str(kernel), "-initrd", str(initrd)]
        command += ["-append", KERNEL_ARGUMENTS]
        command += ["-drive", drive, "-chardev", usb_link]
        command += ["-serial", f"file:{self.console_log}"]
        command += ["-serial", f"unix:{self.shell_socket},server=on,wait=on"]
        command += ["-device", "qemu-xhci", "-device", "usb-redir,chardev=usb"]
        command += ["-nodefaults"]
        with self.qemu_log.open("w") as log:
            return subprocess.Popen(command, stderr=log)

    def connect_shell(self) -> None:
        """Connects to the guest's shell. Raises TimeoutError if it is silent for TIMEOUT_S."""
        connection = socket.socket(socket.AF_UNIX)
        connection.settimeout(TIMEOUT_S)
        address = str(self.shell_socket)
        wait_until("QEMU's serial port", lambda: connection.connect_ex(address) == 0)
        self.shell = connection.makefile("rw")
        while "ready" not in (line := self.shell.readline()):
            assert line, f"QEMU has stopped: {self.qemu_log.read_text()}"

    def cut_power(self) -> None:
        """Kills QEMU and the disk server, which loses every write that was not synced."""
        for process in self.processes:
            process.kill()
            process.wait()

    def try_script(self, script: str, user: str = "alice") -> ScriptResult:
        """Runs `script` in a new login of `user`, and returns the outcome even if it fails."""
        command = f"cd ~{user}; setpriv --reuid {user} --regid {user} --init-groups --reset-env bash -ec {shlex.quote(script)}"
        print(base64.b64encode(command.encode()).decode(), file=self.shell, flush=True)
        exit_code, _, encoded_output = self.shell.readline().partition(" ")
        return ScriptResult(exit_code == "0", base64.b64decode(encoded_output).decode())

    def run_script(self, script: str, user: str = "alice") -> str:
        """Runs `script` as `user`, asserts that it succeeds, and returns its output."""
        result = self.try_script(script, user)
        assert result.is_success, f"{script}\nfailed:\n{result.output}"
        return result.output

    def assert_script_fails(self, script: str, expected_message: str) -> None:
        """Runs `script`, and asserts that it fails with `expected_message` in its output."""
        result = self.try_script(script)
        assert not result.is_success and expected_message in result.output, (
            f"{script}\nshould have failed with {expected_message!r}:\n{result.output}"
        )

    def run_json_command(self, arguments: str) -> Any:
        """Returns the parsed output of `operant --json` with `arguments`, even if it fails."""
        result = self.try_script(f"operant --json {arguments} 2> /dev/null")
        return json.loads(result.output)

    def wait_for_chamber(
        self,
        description: str,
        condition: Callable[[Any], object],
        chamber_number: int = 1,
    ) -> Any:
        """Returns the first status of chamber `chamber_number` for which `condition` is true."""

        def poll_chamber() -> Any:
            status = self.run_json_command("status")
            # The output has no chambers while the daemon is unreachable.
            if "chambers" not in status:
                return None
            chamber = status["chambers"][chamber_number - 1]
            return chamber if condition(chamber) else None

        return wait_until(description, poll_chamber)

    def wait_for_idle_chamber(self, chamber_number: int = 1) -> Any:
        """Waits until chamber `chamber_number` is idle, and returns its status."""
        return self.wait_for_chamber(
            f"chamber {chamber_number} to be idle",
            lambda chamber: chamber["state"] == "idle",
            chamber_number,
        )
