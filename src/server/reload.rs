//! Settings that follow their files.

use std::{path::PathBuf, sync::Arc, time::Duration};

use anyhow::Result;
use tokio::{sync::watch, time::sleep};
use tracing::{error, info};

use super::settings::read;

const CHECK_INTERVAL: Duration = Duration::from_millis(500);

/// Loads `files`, each named by its flag, and again whenever they change. It compares contents,
/// which also catches a swapped symlink. A bad change keeps the last good value.
pub fn follow<T: Send + Sync + 'static>(
    what: &'static str,
    files: Vec<(&'static str, PathBuf)>,
    load: impl Fn(&[Vec<u8>]) -> Result<T> + Send + 'static,
) -> Result<watch::Receiver<Arc<T>>> {
    let read_all = move || files.iter().map(|(flag, path)| read(flag, path)).collect::<Result<Vec<_>>>();
    let first = read_all()?;
    let (sender, receiver) = watch::channel(Arc::new(load(&first)?));
    tokio::spawn(async move {
        let (mut handled, mut last_seen) = (Ok(first.clone()), Ok(first));
        while !sender.is_closed() {
            sleep(CHECK_INTERVAL).await;
            let contents = read_all().map_err(|error| format!("{error:#}"));
            // Only contents that were seen twice count: a file may be read while half written.
            if std::mem::replace(&mut last_seen, contents.clone()) != contents || contents == handled {
                continue;
            }
            handled = contents.clone();
            match contents.and_then(|contents| load(&contents).map_err(|error| format!("{error:#}"))) {
                Ok(value) => {
                    sender.send_replace(Arc::new(value));
                    info!("reloaded {what}");
                }
                Err(reason) => error!("{reason}. Keeping {what} as last loaded"),
            }
        }
    });
    Ok(receiver)
}
