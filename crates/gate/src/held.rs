//! A descriptor of the gate's, in a program that knows nothing of it.

use std::fs::File;
use std::mem::ManuallyDrop;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::Path;

#[derive(Debug)]
pub(crate) struct Held {
    file: ManuallyDrop<File>,
    identity: Option<(u64, u64)>,
}

impl Held {
    /// `path` is one of `/proc/PID/fd`. `None` unless the kernel says that it leads to `link`.
    pub(crate) fn open(path: &Path, link: &str) -> Option<Self> {
        let is_it = |path: &Path| path.read_link().is_ok_and(|found| found.as_os_str() == link);
        // Merely opening a FIFO or a device has effects. The second look is at what was opened.
        let mut options = File::options();
        options.read(true).write(true).custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY);
        let file = is_it(path).then(|| options.open(path).ok())??;
        is_it(format!("/proc/self/fd/{}", file.as_raw_fd()).as_ref())
            .then(|| Self { identity: identity(&file), file: ManuallyDrop::new(file) })
    }

    /// `None` if the program has closed it, and may be using the same number for another file.
    pub(crate) fn file(&self) -> Option<&File> {
        (identity(&self.file) == self.identity).then_some(&self.file)
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        if self.file().is_some() {
            // SAFETY: the field is not used again.
            unsafe { ManuallyDrop::drop(&mut self.file) }
        }
    }
}

fn identity(file: &File) -> Option<(u64, u64)> {
    file.metadata().ok().map(|found| (found.dev(), found.ino()))
}
