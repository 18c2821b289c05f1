//! An ext4 file system of a test's own, on a loop device.

use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::path::PathBuf;
use std::process::Command;

use tempfile::TempDir;

/// Declare it before the broker that uses it, so that it is unmounted after the broker ends.
pub struct Image(TempDir);

impl Image {
    pub fn new(bytes: u64) -> Self {
        let image = Self(TempDir::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap());
        File::create(image.file()).unwrap().set_len(bytes).unwrap();
        fs::create_dir(image.root()).unwrap();
        // No blocks are kept for root, so full means full.
        run(Command::new("mkfs.ext4").args(["-q", "-m", "0", "-b", "4096"]).arg(image.file()));
        image.mount();
        image
    }

    pub fn data_dir(&self) -> PathBuf {
        self.root().join("data")
    }

    /// Stops the file system at once. What was not synced never reaches the image.
    pub fn cut_power(&self) {
        run(Command::new("xfs_io").args(["-x", "-c", "shutdown"]).arg(self.root()));
    }

    pub fn restore_power(&self) {
        run(Command::new("umount").arg(self.root()));
        self.mount();
    }

    /// Takes every free block, as another program might.
    pub fn fill(&self) {
        let mut ballast = File::options().create(true).append(true).open(self.ballast()).unwrap();
        for piece in [vec![0; 1 << 20], vec![0; 1 << 10]] {
            let refusal =
                std::iter::repeat_with(|| ballast.write_all(&piece)).find_map(Result::err);
            assert_eq!(refusal.unwrap().kind(), ErrorKind::StorageFull);
            ballast.sync_all().unwrap();
        }
    }

    /// Gives back what [`Image::fill`] took.
    pub fn make_room(&self) {
        fs::remove_file(self.ballast()).unwrap();
    }

    fn mount(&self) {
        run(Command::new("mount").args(["-o", "loop"]).args([self.file(), self.root()]));
    }

    fn file(&self) -> PathBuf {
        self.0.path().join("image")
    }

    fn root(&self) -> PathBuf {
        self.0.path().join("mounted")
    }

    fn ballast(&self) -> PathBuf {
        self.root().join("ballast")
    }
}

impl Drop for Image {
    fn drop(&mut self) {
        // It fails if the mount did, and that has been reported.
        let _ = Command::new("umount").arg(self.root()).status();
    }
}

fn run(command: &mut Command) {
    let output = command.output().unwrap_or_else(|cause| panic!("{command:?}: {cause}"));
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
}
