use std::{
    fs::File,
    io::{Read, Write},
    sync::{Arc, Mutex},
};

use nix::pty::{Winsize, openpty};
use tokio::process::{Child, Command};

use super::eventually;

/// A bash script on a terminal of its own.
pub struct Terminal {
    pub shell: Child,
    keyboard: File,
    screen: Arc<Mutex<Vec<u8>>>,
}

impl Terminal {
    pub fn run(script: &str) -> Self {
        let pty = openpty(&Winsize { ws_row: 40, ws_col: 160, ws_xpixel: 0, ws_ypixel: 0 }, None).unwrap();
        let (end, mut command) = (|| pty.slave.try_clone().unwrap(), Command::new("env"));
        // A test run in the background ignores SIGINT, which the script would inherit.
        command.args(["--default-signal=INT", "setsid", "--ctty", "bash", "-c", script]);
        let shell = command.stdin(end()).stdout(end()).stderr(end()).kill_on_drop(true).spawn().unwrap();
        let (keyboard, screen) = (File::from(pty.master), Arc::<Mutex<Vec<u8>>>::default());
        let (mut reader, shown) = (keyboard.try_clone().unwrap(), screen.clone());
        std::thread::spawn(move || {
            let mut buffer = [0; 4096];
            while let Ok(length @ 1..) = reader.read(&mut buffer) {
                shown.lock().unwrap().extend(&buffer[..length]);
            }
        });
        Self { shell, keyboard, screen }
    }

    /// All that has been written to it.
    pub fn screen(&self) -> String {
        String::from_utf8_lossy(&self.screen.lock().unwrap()).into()
    }

    pub async fn shows(&self, text: &str) {
        eventually(&format!("the terminal shows {text:?}"), async || self.screen().contains(text)).await;
    }

    pub fn press(&mut self, keys: &str) {
        self.keyboard.write_all(keys.as_bytes()).unwrap();
    }
}
