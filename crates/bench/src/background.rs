//! A command that runs until it is dropped.

use std::fs::{self, File};
use std::path::PathBuf;
use std::process::{Child, Command};
use std::time::{Duration, Instant};

use anyhow::{Result, bail};

pub struct Background {
    child: Child,
    log: PathBuf,
}

impl Background {
    pub fn start(mut command: Command, log: PathBuf) -> Result<Self> {
        let file = File::create(&log)?;
        let child = command.stdout(file.try_clone()?).stderr(file).spawn()?;
        Ok(Self { child, log })
    }

    /// Waits for the `count`th line that holds `phrase`, and returns what follows it there.
    pub fn wait_for(&self, phrase: &str, count: usize) -> Result<String> {
        let deadline = Instant::now() + Duration::from_secs(60);
        loop {
            let log = fs::read_to_string(&self.log)?;
            let after = log.split(phrase).nth(count);
            if let Some((rest, _)) = after.and_then(|after| after.split_once('\n')) {
                return Ok(rest.into());
            }
            if Instant::now() > deadline {
                bail!("gave up waiting for {phrase:?} in:\n{log}");
            }
            std::thread::sleep(Duration::from_millis(100));
        }
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}
