use std::io::{IsTerminal, stderr};

use tracing::level_filters::LevelFilter;
use tracing_subscriber::EnvFilter;

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum LogFormat {
    Text,
    Json,
}

impl LogFormat {
    /// `RUST_LOG` sets the level, but cannot turn the audit lines off.
    pub fn install(self) {
        let mut filter =
            EnvFilter::builder().with_default_directive(LevelFilter::INFO.into()).from_env_lossy();
        if let Ok(audit) = "audit=info".parse() {
            filter = filter.add_directive(audit);
        }
        // With its log's reader gone, a server must go on: it remembers leases.
        let log =
            tracing_subscriber::fmt().with_env_filter(filter).with_writer(stderr).log_internal_errors(false);
        match self {
            Self::Text => log.with_ansi(stderr().is_terminal()).init(),
            Self::Json => log.json().flatten_event(true).init(),
        }
    }
}
