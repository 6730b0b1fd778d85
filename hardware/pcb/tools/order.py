"""Writes operant-board.zip, which is all that a board house needs, and the picture in the manual.

Usage: python3 order.py
"""

import csv
import hashlib
import tempfile
import zipfile
from pathlib import Path

from design import LAYOUT_FILE, SCHEMATIC_FILE, export_text, run_kicad

ARCHIVE_FILE = "operant-board.zip"
GERBER_LAYERS = (
    "F.Cu,In1.Cu,In2.Cu,B.Cu,F.Paste,F.Mask,B.Mask,F.Silkscreen,B.Silkscreen,Edge.Cuts"
)


def hash_design(project_directory: Path) -> bytes:
    """Returns the hexadecimal SHA-256 of the schematics and the layout."""
    paths = [*project_directory.glob("*.kicad_sch"), project_directory / LAYOUT_FILE]
    digest = hashlib.sha256()
    for path in sorted(paths):
        digest.update(path.read_bytes())
    return digest.hexdigest().encode()


def is_archive_current(project_directory: Path) -> bool:
    """Returns whether the hash in the archive's comment is that of the current design."""
    with zipfile.ZipFile(project_directory / ARCHIVE_FILE) as archive:
        return archive.comment == hash_design(project_directory)


def export_placements(project_directory: Path) -> str:
    """Returns the parts' positions as CSV, in the columns that assembly houses require."""
    arguments = f"pcb export pos --format csv --units mm {LAYOUT_FILE}"
    positions_csv = export_text(project_directory, arguments)
    lines = ["Designator,Mid X,Mid Y,Layer,Rotation\n"]
    for row in csv.DictReader(positions_csv.splitlines()):
        lines.append("{Ref},{PosX},{PosY},{Side},{Rot}\n".format(**row))
    return "".join(lines)


def export_parts(project_directory: Path) -> str:
    """Returns the bill of materials as CSV, with a row for each manufacturer's part number."""
    fields = "--fields Value,Reference,Footprint,LCSC,Maker,MPN,${QUANTITY},USD"
    labels = "--labels Comment,Designator,Footprint,LCSC,Maker,MPN,Quantity,USD"
    return export_text(
        project_directory,
        f"sch export bom {fields} {labels} --group-by MPN --ref-range-delimiter= {SCHEMATIC_FILE}",
    )


def export_drawings(project_directory: Path, output_directory: str) -> None:
    """Writes the Gerber, drill and PDF files to `output_directory`, and board.png to the project."""
    for arguments in [
        f"pcb export gerbers --layers {GERBER_LAYERS} -o {output_directory}/ {LAYOUT_FILE}",
        f"pcb export drill --excellon-separate-th -o {output_directory}/ {LAYOUT_FILE}",
        f"pcb export pdf --mode-single --layers F.Fab,Edge.Cuts -o {output_directory}/assembly.pdf {LAYOUT_FILE}",
        f"sch export pdf -o {output_directory}/schematic.pdf {SCHEMATIC_FILE}",
        f"pcb render --width 1600 --height 800 --zoom 1.9 --background opaque -o board.png {LAYOUT_FILE}",
    ]:
        run_kicad(project_directory, arguments)


def write_archive(project_directory: Path, parts_csv: str) -> None:
    """Writes the archive of the drawings, `parts_csv` and the placements."""
    archive_path = project_directory / ARCHIVE_FILE
    with (
        tempfile.TemporaryDirectory() as drawings_directory,
        zipfile.ZipFile(archive_path, "w", zipfile.ZIP_DEFLATED) as archive,
    ):
        export_drawings(project_directory, drawings_directory)
        for path in sorted(Path(drawings_directory).iterdir()):
            archive.write(path, path.name)
        archive.writestr("parts.csv", parts_csv)
        archive.writestr("placements.csv", export_placements(project_directory))
        archive.comment = hash_design(project_directory)


def main(project_directory: Path) -> None:
    """Writes the order files in `project_directory`, and prints the cost of the parts."""
    parts_csv = export_parts(project_directory)
    (project_directory / "parts.csv").write_text(parts_csv)
    write_archive(project_directory, parts_csv)

    rows = csv.DictReader(parts_csv.splitlines())
    cost_usd = sum(int(row["Quantity"]) * float(row["USD"]) for row in rows)
    archive_path = project_directory / ARCHIVE_FILE
    print(f"Wrote {archive_path}. Its parts come to about ${cost_usd:.0f}.")


if __name__ == "__main__":
    main(Path(__file__).parent.parent)
