//! The log is written by a thread of its own. If nobody reads it, lines are dropped and counted: the
//! server must go on, as it renews leases.

use std::{
    io::{self, IsTerminal, Write, stderr},
    sync::OnceLock,
};

use tracing::level_filters::LevelFilter;
use tracing_appender::non_blocking::{ErrorCounter, NonBlockingBuilder, WorkerGuard};
use tracing_subscriber::EnvFilter;

const QUEUED_LINES: usize = 2048;

static DROPPED: OnceLock<ErrorCounter> = OnceLock::new();

pub fn dropped_lines() -> u64 {
    DROPPED.get().map_or(0, |counter| counter.dropped_lines() as u64)
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum LogFormat {
    Text,
    Json,
}

/// JSON need not escape the controls beyond ASCII, but a terminal obeys them. It gets whole lines.
struct PrintableJson;

impl Write for PrintableJson {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        let mut escaped = Vec::with_capacity(line.len());
        for letter in String::from_utf8_lossy(line).chars() {
            if letter < '\u{7f}' || letter.escape_debug().len() == 1 {
                write!(escaped, "{letter}")?;
            } else {
                letter
                    .encode_utf16(&mut [0; 2])
                    .iter()
                    .try_for_each(|unit| write!(escaped, "\\u{unit:04x}"))?;
            }
        }
        stderr().write_all(&escaped).map(|()| line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        stderr().flush()
    }
}

impl LogFormat {
    /// `RUST_LOG` sets the level, but cannot turn the audit lines off. Dropping the guard flushes the log.
    pub fn install(self) -> WorkerGuard {
        let mut filter =
            EnvFilter::builder().with_default_directive(LevelFilter::INFO.into()).from_env_lossy();
        if let Ok(audit) = "audit=info".parse() {
            filter = filter.add_directive(audit);
        }
        let queue = NonBlockingBuilder::default().buffered_lines_limit(QUEUED_LINES).lossy(true);
        let (writer, guard) = match self {
            Self::Text => queue.finish(stderr()),
            Self::Json => queue.finish(PrintableJson),
        };
        DROPPED.get_or_init(|| writer.error_counter());
        let log =
            tracing_subscriber::fmt().with_env_filter(filter).with_writer(writer).log_internal_errors(false);
        match self {
            Self::Text => log.with_ansi(stderr().is_terminal()).init(),
            Self::Json => log.json().flatten_event(true).init(),
        }
        guard
    }
}
