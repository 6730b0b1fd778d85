//! Finds a Pico whose boot ROM presents it as a USB drive, and writes a firmware image to it.
//!
//! The ROM accepts any sector that is a UF2 block, wherever it is written, so nothing is mounted.

use anyhow::{Context, Result, ensure};
use std::fs::{self, File};
use std::io::Write;
use std::ops::Range;
use std::path::{Path, PathBuf};

const UF2_BLOCK_BYTES: usize = 512;
const UF2_MAGIC: &[u8] = b"UF2\n";
/// The part of a block that holds one 256-byte page of flash.
const UF2_PAYLOAD_RANGE: Range<usize> = 32..32 + 256;
/// The indices of three 32-bit words in a block's header.
const BLOCK_NUMBER_WORD_INDEX: usize = 5;
const BLOCK_COUNT_WORD_INDEX: usize = 6;
const FAMILY_ID_WORD_INDEX: usize = 7;
const RP2040_FAMILY_ID: u32 = 0xe48b_ff56;

type Uf2Block = [u8; UF2_BLOCK_BYTES];

/// A complete UF2 file of Operant's firmware.
pub struct FirmwareImage(Vec<u8>);

impl FirmwareImage {
    /// Reads and validates the firmware image at `path`.
    ///
    /// Fails if the file is unreadable, or is not a complete RP2040 UF2 file of Operant's firmware.
    pub fn read(path: &Path) -> Result<Self> {
        let name = path.display();
        let bytes = fs::read(path).with_context(|| format!("cannot read {name}"))?;
        let (blocks, remainder) = bytes.as_chunks::<UF2_BLOCK_BYTES>();
        ensure!(
            remainder.is_empty() && is_complete_rp2040_image(blocks),
            "{name} is not a whole UF2 file for the RP2040"
        );
        ensure!(
            contains_product_name(blocks),
            "{name} is not Operant's firmware"
        );
        Ok(Self(bytes))
    }

    /// Writes the image to the block device `drive`, after which the board restarts.
    ///
    /// Fails if `drive` cannot be opened or written.
    pub fn write_to(&self, drive: &Path) -> Result<()> {
        let name = drive.display();
        let mut file = File::options().write(true).open(drive).with_context(|| {
            format!("cannot open {name}: join the group that owns it, or use sudo")
        })?;
        file.write_all(&self.0)
            .with_context(|| format!("cannot write {name}"))?;
        // The board restarts on the last block, possibly before acknowledging it, so the sync may
        // fail. The board's reappearance is what confirms the write.
        file.sync_all().ok();
        Ok(())
    }
}

/// Returns whether `blocks` are all for the RP2040, and are numbered consecutively to their count.
fn is_complete_rp2040_image(blocks: &[Uf2Block]) -> bool {
    blocks.iter().enumerate().all(|(index, block)| {
        block.starts_with(UF2_MAGIC)
            && read_header_word(block, BLOCK_NUMBER_WORD_INDEX) == index as u32
            && read_header_word(block, BLOCK_COUNT_WORD_INDEX) == blocks.len() as u32
            && read_header_word(block, FAMILY_ID_WORD_INDEX) == RP2040_FAMILY_ID
    })
}

fn read_header_word(block: &Uf2Block, word_index: usize) -> u32 {
    let (words, _) = block.as_chunks();
    u32::from_le_bytes(words[word_index])
}

/// Returns whether the payload of `blocks` contains the USB product name of Operant's boards.
fn contains_product_name(blocks: &[Uf2Block]) -> bool {
    let mut payload = Vec::new();
    for block in blocks {
        payload.extend_from_slice(&block[UF2_PAYLOAD_RANGE]);
    }
    let product_name = operant_board::USB_PRODUCT.as_bytes();
    payload
        .windows(product_name.len())
        .any(|window| window == product_name)
}

/// Returns the block device of each Pico in its boot ROM, in the file system at `root`.
pub fn list_drives(root: &Path) -> Vec<PathBuf> {
    let mut drives = Vec::new();
    let Ok(disks) = fs::read_dir(root.join("sys/block")) else {
        return drives;
    };
    for disk in disks.filter_map(Result::ok) {
        let attributes = disk.path().join("device");
        let device = root.join("dev").join(disk.file_name());
        if trimmed_file_equals(&attributes.join("vendor"), "RPI")
            && trimmed_file_equals(&attributes.join("model"), "RP2")
            && device.exists()
        {
            drives.push(device);
        }
    }
    drives
}

/// Returns whether the sysfs file at `path` contains `expected`, apart from padding.
fn trimmed_file_equals(path: &Path, expected: &str) -> bool {
    fs::read_to_string(path).is_ok_and(|content| content.trim() == expected)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Encodes `payload`, which must fill two blocks, as a UF2 file.
    fn encode_uf2(payload: &[u8]) -> Vec<u8> {
        let mut image = Vec::new();
        for (block_number, page) in (0..).zip(payload.chunks(256)) {
            let header = [
                0x0a32_4655,
                0x9e5d_5157,
                0x2000,
                0,
                256,
                block_number,
                2,
                RP2040_FAMILY_ID,
            ];
            let mut block = [header.map(u32::to_le_bytes).as_flattened(), page].concat();
            block.resize(UF2_BLOCK_BYTES, 0);
            image.extend(block);
        }
        image
    }

    fn write_file(root: &Path, relative_path: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = root.join(relative_path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path
    }

    #[test]
    fn only_an_rp2040_boot_rom_is_listed() {
        let directory = tempfile::tempdir().unwrap();
        let root = directory.path();
        for (disk, vendor, model) in [
            ("sda", "ATA", "RP2"),
            ("sdb", "RPI     \n", "RP2  \n"),
            ("sdc", "RPI", "RP2350"),
        ] {
            write_file(root, &format!("sys/block/{disk}/device/vendor"), vendor);
            write_file(root, &format!("sys/block/{disk}/device/model"), model);
            write_file(root, &format!("dev/{disk}"), "");
        }
        assert_eq!(list_drives(root), [root.join("dev/sdb")]);
    }

    #[test]
    fn only_a_complete_image_of_this_firmware_is_written() {
        let directory = tempfile::tempdir().unwrap();
        let root = directory.path();
        let valid_image = encode_uf2(&[&[0; 250][..], b"Operant board"].concat());
        for (image, expected_message) in [
            (&valid_image[..UF2_BLOCK_BYTES], "not a whole"),
            (&encode_uf2(&[0; 300]), "not Operant's"),
            (&[], "not Operant's"),
        ] {
            let error = FirmwareImage::read(&write_file(root, "invalid.uf2", image))
                .err()
                .unwrap();
            assert!(error.to_string().contains(expected_message), "{error}");
        }

        let drive = write_file(root, "drive", "");
        let image = FirmwareImage::read(&write_file(root, "valid.uf2", &valid_image)).unwrap();
        image.write_to(&drive).unwrap();
        assert_eq!(fs::read(drive).unwrap(), valid_image);
    }
}
