"""Tests the package on a virtual PC, from its installation to its removal.

The tests run in the order of TESTS, and each depends on the state that the previous one leaves.
"""

import csv
import io
import re
import shlex
import sys
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from rack import REPOSITORY, EmulatedBoard, VirtualPc, wait_until

LAB_DIRECTORY = "/var/lib/operant"
PROTOCOL_PATH = f"{LAB_DIRECTORY}/protocols/fr3.toml"
RACK_FILE_PATH = f"{LAB_DIRECTORY}/rack.toml"
PROTOCOL = """
ends = { after = "2 h" }
[schedules]
poke = { response = "left_key", FR = 3 }
[states.work]
hold = ["house_light"]
when = [{ earned = "poke", deliver = { feeder = 1 } }]
"""
LEFT_KEY_INPUT = 3
HOUSE_LIGHT_OUTPUT = 6


class DataLossError(AssertionError):
    """Data that the daemon had acknowledged are not on the disk."""


@dataclass
class Rack:
    """The PC and the board, with what the log of their latest session should contain."""

    pc: VirtualPc
    board: EmulatedBoard
    session_directory: str = ""
    press_count: int = 0
    notes: list[str] = field(default_factory=list)

    def start_session(self, subject: str) -> None:
        """Starts a session of `subject` in chamber 1, once the chamber is idle."""
        self.pc.wait_for_idle_chamber()
        response = self.pc.run_json_command(
            f"start 1 --subject {subject} --protocol {PROTOCOL_PATH} --weight 300"
        )
        assert "folder" in response, response
        self.session_directory = response["folder"]
        self.press_count = 0
        self.notes = []

    def press_key(self, count: int) -> None:
        """Presses the left key `count` times, once the session has begun."""
        if self.press_count == 0:
            wait_until("the session to begin", self.is_house_light_on)
        for _ in range(count):
            self.board.press_input(LEFT_KEY_INPUT)
        self.press_count += count

    def sync_log_with_note(self) -> None:
        """Adds a note, which the daemon acknowledges once the log is on disk.

        The log then has every press that the daemon had received.
        """
        self.pc.wait_for_chamber(
            "the presses",
            lambda chamber: chamber["session"]["responses"]["left_key"] > 0,
        )
        note = f"note{len(self.notes)}"
        self.notes.append(note)
        self.pc.run_script(f"operant note 1 {note}")

    def is_house_light_on(self) -> bool:
        """Returns whether the house light is on, as it is while the session runs."""
        return self.board.is_output_on(HOUSE_LIGHT_OUTPUT)

    def read_rows(self, file_name: str) -> list[dict[str, str]]:
        """Returns the rows of the session's CSV file `file_name`."""
        text = self.pc.run_script(f"cat {self.session_directory}/{file_name}")
        return list(csv.DictReader(io.StringIO(text)))

    def count_presses(self, file_name: str) -> int:
        """Returns the number of left-key presses in the session's CSV file `file_name`."""
        count = 0
        for row in self.read_rows(file_name):
            if (
                row["kind"] == "input"
                and row["name"] == "left_key"
                and row["value"] == "1"
            ):
                count += 1
        return count

    def resume_session(self) -> None:
        """Resumes the session, which an operator must do after a gap of over 30 s."""

        def try_resume() -> bool:
            self.pc.try_script("operant resume 1")
            return self.is_house_light_on()

        wait_until("the session to resume", try_resume)

    def restore_pc_power(self) -> None:
        """Boots the PC and starts the daemon."""
        self.pc.power_on()
        self.pc.run_script("sudo systemctl start operant")

    def power_cycle_pc_and_board(self) -> None:
        """Cuts the power of the PC and of the board, and then restores both."""
        self.pc.cut_power()
        self.board.power_off()
        self.board.power_on()
        self.restore_pc_power()

    def assert_log_is_complete(self) -> None:
        """Raises DataLossError unless the log has exactly the presses and notes that were made."""
        rows = self.read_rows("events.csv")
        logged_notes = [row["detail"] for row in rows if row["kind"] == "note"]
        logged_press_count = self.count_presses("events.csv")
        if logged_press_count != self.press_count or logged_notes != self.notes:
            raise DataLossError(
                f"{logged_press_count} of {self.press_count} presses, "
                f"and {len(logged_notes)} of {len(self.notes)} notes"
            )

    def stop_and_verify_session(self) -> None:
        """Stops the session, waits until it is sealed and fitted, and verifies it."""
        self.pc.run_script("operant stop 1")
        self.pc.wait_for_chamber("the seal", is_last_session_sealed_and_fitted)
        self.pc.run_script(f"operant verify {self.session_directory}")

    def run_doctor(self) -> dict[str, list[dict[str, str]]]:
        """Returns the problems that `operant doctor` finds, by the name of each check."""
        checks = self.pc.run_json_command("doctor")["checks"]
        return {check["name"]: check["troubles"] for check in checks}

    def extend_rack_file(self, text: str) -> None:
        """Appends `text` to the rack file, and restarts the daemon."""
        self.pc.run_script(
            f"echo {shlex.quote(text)} >> {RACK_FILE_PATH}; sudo systemctl restart operant"
        )

    def is_sleep_inhibited(self) -> bool:
        """Returns whether the daemon holds its systemd inhibitor lock."""
        return "An animal" in self.pc.run_script("systemd-inhibit --list")


def is_last_session_sealed_and_fitted(chamber: Any) -> bool:
    """Returns whether the status `chamber` shows a closed session with its seal and its fits."""
    session = chamber["last"]
    return bool(session and session["sealed"] and session["fits"])


def test_installation_follows_the_manual(rack: Rack) -> None:
    """The manual's commands install the daemon, flash the board and add it to the rack."""
    pc = rack.pc
    manual = (REPOSITORY / "docs/install.md").read_text()
    # The first block builds the package, and the second installs it. It is pasted into one login.
    install_script = re.findall(r"```sh\n(.*?)```", manual, re.DOTALL)[1]
    wait_until("the boot ROM", lambda: pc.try_script("ls /dev/sda").is_success)

    pc.run_script(install_script + "operant status 2> stderr.txt || true")

    assert "Log in again" in pc.run_script("cat stderr.txt")
    firmware = (REPOSITORY / "hardware/firmware/operant.uf2").read_bytes()
    assert rack.board.flash_path.read_bytes() == firmware
    assert 'board = "e6605838832a5c2f"' in pc.run_script(f"cat {RACK_FILE_PATH}")
    assert pc.wait_for_idle_chamber()["realtime"]
    assert pc.run_script("stat -c '%G %a' /dev/ttyACM0") == "operant 660\n"
    failed_checks = {name for name, problems in rack.run_doctor().items() if problems}
    # This PC has no network, and nobody has filled in its rack file.
    assert failed_checks == {"clock", "second copy", "alarm command"}, failed_checks


def test_new_lab_survives_power_cut(rack: Rack) -> None:
    """The files of `operant init` survive a power cut that loses an unsynced file."""
    pc = rack.pc
    pc.run_script(f"echo {shlex.quote(PROTOCOL)} > {PROTOCOL_PATH}; sync")
    pc.run_script(f"operant init second --virtual 1; touch {LAB_DIRECTORY}/unsynced")

    rack.power_cycle_pc_and_board()

    pc.assert_script_fails(f"ls {LAB_DIRECTORY}/unsynced", "No such file")
    assert pc.run_script("find second -type f -empty") == ""
    pc.run_script("cd second; operant check rack.toml protocols/drl.toml")


def test_started_session_survives_power_cut(rack: Rack) -> None:
    """A session and its subject's weight survive a power cut just after the start."""
    rack.start_session("R1")

    rack.power_cycle_pc_and_board()

    status = rack.pc.wait_for_chamber(
        "R1's session", lambda chamber: chamber["session"]
    )
    assert status["session"]["folder"] == rack.session_directory
    assert "300" in rack.pc.run_script(f"cat {LAB_DIRECTORY}/data/R1/records.jsonl")
    rack.resume_session()


def test_open_session_blocks_suspend_purge_and_restart(rack: Rack) -> None:
    """During a session, the system does not suspend, remove the package or restart the daemon."""
    pc = rack.pc
    wait_until("the inhibitor lock", rack.is_sleep_inhibited)
    pc.assert_script_fails("sudo systemctl suspend --check-inhibitors=yes", "Operant")
    pc.assert_script_fails("sudo dpkg --purge operant", "session is open")

    show_pid = "systemctl show --value --property=MainPID operant"
    pid_before = pc.run_script(show_pid)
    replace_library = (
        "cd /lib/x86_64-linux-gnu; sudo cp libgcc_s.so.1 new; sudo mv new libgcc_s.so.1"
    )
    output = pc.run_script(f"{replace_library}; sudo needrestart -l -r a")
    assert "operant.service" in output, (
        "needrestart should list the service as deferred"
    )
    assert pc.run_script(show_pid) == pid_before


def test_session_resumes_after_reconnection_and_restart(rack: Rack) -> None:
    """A session resumes by itself, and loses nothing, after a disconnection and a daemon restart."""
    rack.press_key(4)
    rack.board.disconnect_usb()
    wait_until("the chamber's safe state", lambda: not rack.is_house_light_on())
    rack.press_key(5)
    rack.board.connect_usb()
    wait_until("the session to resume after the reconnection", rack.is_house_light_on)
    rack.pc.run_script("sudo systemctl restart operant")
    wait_until("the session to resume after the restart", rack.is_house_light_on)
    rack.press_key(3)

    rack.sync_log_with_note()
    rack.assert_log_is_complete()


def test_powered_board_keeps_presses_through_pc_power_cut(rack: Rack) -> None:
    """Presses before and during a power cut reach the log if the board keeps its power."""
    rack.press_key(7)
    rack.pc.cut_power()
    rack.press_key(6)
    rack.restore_pc_power()
    rack.resume_session()

    rack.sync_log_with_note()
    rack.assert_log_is_complete()


def test_acknowledged_note_survives_power_cut(rack: Rack) -> None:
    """A note and the presses before it survive a power cut of both the PC and the board."""
    rack.press_key(10)
    rack.sync_log_with_note()

    rack.power_cycle_pc_and_board()

    rack.assert_log_is_complete()
    rack.resume_session()


def test_presses_are_recovered_after_stop_without_board(rack: Rack) -> None:
    """Presses that arrive after their session was sealed are written to unheard.csv."""
    late_press_count = 4
    rack.board.disconnect_usb()
    rack.press_key(late_press_count)
    rack.stop_and_verify_session()

    rack.board.connect_usb()
    rack.pc.wait_for_chamber(
        "the board's last events",
        lambda chamber: "came back" in str(chamber["reminders"]),
    )

    assert rack.count_presses("events.csv") == rack.press_count - late_press_count
    assert rack.count_presses("unheard.csv") == late_press_count
    wait_until("the inhibitor lock's release", lambda: not rack.is_sleep_inhibited())


def test_closed_session_and_weight_survive_power_cut(rack: Rack) -> None:
    """A closed session and a weight survive a power cut, and the report can be completed."""
    pc = rack.pc
    rack.start_session("R2")
    rack.press_key(3)
    rack.stop_and_verify_session()
    pc.run_script("operant report --out pages; operant weigh R2 297")

    rack.power_cycle_pc_and_board()

    rack.assert_log_is_complete()
    assert "297" in pc.run_script(f"cat {LAB_DIRECTORY}/data/R2/records.jsonl")
    pc.run_script(f"operant verify {LAB_DIRECTORY}/data; operant report --out pages")
    assert pc.run_script("find pages -type f -empty") == ""


def test_doctor_remedy_repairs_second_copy(rack: Rack) -> None:
    """The command that `operant doctor` suggests makes an unwritable second copy work."""
    pc = rack.pc
    assert "no second copy" in pc.run_script("operant review")
    pc.run_script(
        "sudo mkdir /mnt/copy; sudo mount -t tmpfs -o mode=755 copy /mnt/copy"
    )
    pc.run_script(f"sed -i '/^.storage/d' {RACK_FILE_PATH}")
    rack.extend_rack_file('[storage]\nsecond_copy = "/mnt/copy"')

    problems = wait_until("a remedy", lambda: rack.run_doctor()["second copy"])
    pc.run_script(problems[0]["remedy"])

    wait_until(
        "the second copy",
        lambda: pc.run_json_command("status")["second_copy"]["complete"],
    )
    pc.run_script("operant verify /mnt/copy")
    assert not rack.run_doctor()["second copy"]


def test_service_connects_to_virtual_board(rack: Rack) -> None:
    """The installed daemon can use a virtual board that a user has started."""
    rack.pc.run_script(
        f"cd {LAB_DIRECTORY}; operant virtual-board --link box2 &> /dev/null &"
    )
    rack.extend_rack_file('[chambers.2]\nwiring = "two_lever"\nport = "box2"')

    rack.pc.wait_for_idle_chamber(chamber_number=2)


def test_reflashing_requires_stopped_daemon(rack: Rack) -> None:
    """`operant flash` rejects a board that is in use, and flashes it once the daemon stops."""
    rack.pc.assert_script_fails("operant flash --all", "in use")

    rack.board.flash_path.unlink()
    rack.pc.run_script(
        "sudo systemctl stop operant; operant flash --all; sudo systemctl start operant"
    )
    assert rack.board.flash_path.exists()


def test_missing_sync_is_detected(rack: Rack) -> None:
    """The test of an acknowledged note fails if the log's fdatasync is made to do nothing."""
    drop_in_directory = "/run/systemd/system/operant.service.d"
    rack.pc.run_script(
        f"mkdir {drop_in_directory}; "
        f"printf '[Service]\\nSystemCallFilter=~fdatasync:0\\n' > {drop_in_directory}/fault.conf",
        user="root",
    )
    rack.pc.run_script(
        "systemctl daemon-reload; systemctl restart operant; sync", user="root"
    )
    rack.start_session("R3")

    try:
        test_acknowledged_note_survives_power_cut(rack)
    except DataLossError as error:
        print(f"  as expected, the log kept only {error}")
    else:
        raise AssertionError(
            "no data were lost without fdatasync, so these tests cannot detect a loss"
        )


def test_purge_keeps_data(rack: Rack) -> None:
    """Purging the package removes the program and keeps the sessions."""
    rack.pc.wait_for_chamber("R3's session", lambda chamber: chamber["session"])
    rack.stop_and_verify_session()

    rack.pc.run_script(
        "sudo apt-get -y purge operant; "
        f"test -s {rack.session_directory}/events.csv; test ! -e /usr/bin/operant"
    )


TESTS = [
    test_installation_follows_the_manual,
    test_new_lab_survives_power_cut,
    test_started_session_survives_power_cut,
    test_open_session_blocks_suspend_purge_and_restart,
    test_session_resumes_after_reconnection_and_restart,
    test_powered_board_keeps_presses_through_pc_power_cut,
    test_acknowledged_note_survives_power_cut,
    test_presses_are_recovered_after_stop_without_board,
    test_closed_session_and_weight_survive_power_cut,
    test_doctor_remedy_repairs_second_copy,
    test_service_connects_to_virtual_board,
    test_reflashing_requires_stopped_daemon,
    test_missing_sync_is_detected,
    test_purge_keeps_data,
]


def run_tests(rack: Rack) -> None:
    """Runs each test in order, and prints its name and duration when it passes."""
    for test in TESTS:
        start_time = time.monotonic()
        test(rack)
        elapsed_s = time.monotonic() - start_time
        name = test.__name__.removeprefix("test_").replace("_", " ")
        print(f"ok  {name} ({elapsed_s:.0f} s)", flush=True)


def main(guest_root: Path, package: Path) -> None:
    """Tests `package` on a PC that boots from `guest_root`, and prints its journal on a failure."""
    with tempfile.TemporaryDirectory() as temporary_directory:
        work_directory = Path(temporary_directory)
        pc = VirtualPc(guest_root, package, work_directory)
        board = EmulatedBoard(work_directory)
        try:
            pc.power_on()
            run_tests(Rack(pc, board))
        except AssertionError:
            diagnostics = pc.try_script(
                "operant status; journalctl --lines=30", user="root"
            )
            print(diagnostics.output, file=sys.stderr)
            raise
        finally:
            pc.cut_power()
            board.power_off()


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
