//! Child processes that do not outlive the benchmark, and their resource usage from `/proc`.

use anyhow::{Context, Result};
use std::fs;
use std::path::Path;
use std::process::{Child, Command};
use std::time::Duration;

/// A child process that is killed when this value is dropped.
pub struct ChildProcess(Child);

impl ChildProcess {
    pub fn spawn(command: &mut Command) -> Result<Self> {
        Ok(Self(command.spawn()?))
    }

    pub fn is_running(&mut self) -> Result<bool> {
        Ok(self.0.try_wait()?.is_none())
    }

    /// Returns the total CPU time of the process's threads, without those that have exited.
    pub fn read_cpu_time(&self) -> Result<Duration> {
        let mut total = Duration::ZERO;
        for entry in fs::read_dir(format!("/proc/{}/task", self.0.id()))? {
            if let Ok(entry) = entry
                && let Some(cpu_time) = read_thread_cpu_time(&entry.path())
            {
                total += cpu_time;
            }
        }
        Ok(total)
    }

    /// Returns the process's peak resident set size, in megabytes.
    pub fn read_peak_megabytes(&self) -> Result<f64> {
        let path = format!("/proc/{}/status", self.0.id());
        let status = fs::read_to_string(&path)?;
        let kibibytes: f64 = status
            .split_whitespace()
            .skip_while(|&word| word != "VmHWM:")
            .nth(1)
            .with_context(|| format!("{path} has no VmHWM field"))?
            .parse()?;
        Ok(kibibytes * 1024.0 / 1e6)
    }
}

impl Drop for ChildProcess {
    fn drop(&mut self) {
        if self.0.kill().is_ok() {
            self.0.wait().ok();
        }
    }
}

/// Returns the CPU time of the thread at `task_directory`, or `None` if the thread has exited.
fn read_thread_cpu_time(task_directory: &Path) -> Option<Duration> {
    let schedstat = fs::read_to_string(task_directory.join("schedstat")).ok()?;
    let nanoseconds = schedstat.split(' ').next()?.parse().ok()?;
    Some(Duration::from_nanos(nanoseconds))
}
