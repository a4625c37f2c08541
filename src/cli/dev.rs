use std::{
    fs::{self, File},
    io,
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
    process::ExitCode,
    time::Duration,
};

use anyhow::{Context, Result, bail};
use clap::Args;
use tokio::{net::UnixStream, time::sleep};

use super::{
    output::print,
    serve::stop_signal,
    supervisor::{Order, Supervisor},
};
use crate::server::{Listen, Ownership, RedisFlags, Server, ServerFlags};

const RETRY_INTERVAL: Duration = Duration::from_millis(20);
const TRIES: usize = 150;

/// Run the server on a private Redis, to try it out or to develop against
#[derive(Args)]
#[command(after_help = "Example:\n  lockside dev --dir ./locks --listen 127.0.0.1:7471")]
#[command(mut_arg("listen", |listen| listen.default_value_if("ephemeral", "true", "127.0.0.1:0")))]
pub struct Dev {
    /// Where Redis keeps the locks [default: lockside/dev in your data folder]
    #[arg(long, env = "LOCKSIDE_DIR")]
    dir: Option<PathBuf>,
    /// For tests: keep nothing, listen on a free port, print only the address, and end with the parent process
    #[arg(long)]
    ephemeral: bool,
    #[command(flatten)]
    server: ServerFlags,
}

impl Dev {
    pub async fn run(mut self) -> Result<ExitCode> {
        let _log = self.server.log_format.install();
        let (signal, orphaned) = (stop_signal()?, parent_ends());
        let stop = async {
            tokio::select! {
                () = signal => {}
                () = orphaned, if self.ephemeral => {}
            }
        };
        let program = which::which("redis-server")
            .or_else(|_| which::which("valkey-server"))
            .ok()
            .context("neither redis-server nor valkey-server is on PATH: install one, such as with `apt install redis-server`")?;
        // Not in DIR, whose path may be too long for a socket.
        let socket_dir = tempfile::Builder::new().prefix("lockside-").tempdir()?;
        let default_dir = || Some(directories::BaseDirs::new()?.data_local_dir().join("lockside/dev"));
        let dir = match self.ephemeral {
            true => socket_dir.path().join("data"),
            false => self.dir.clone().or_else(default_dir).context("there is no home folder: give --dir")?,
        };
        let is_new = make(&dir).with_context(|| format!("cannot make --dir {}", dir.display()))?;

        let socket = socket_dir.path().join("redis.sock");
        let path = url::Url::from_file_path(&socket).ok().context("TMPDIR must be an absolute path")?;
        let flags =
            RedisFlags { redis: vec![format!("redis+unix://{}", path.path())], ..RedisFlags::default() };
        self.server.state_dir.get_or_insert_with(|| dir.join("state"));
        let ownership = if is_new { Ownership::New } else { Ownership::Private };
        let server = Server::bind(&flags, &self.server, ownership).await.inspect_err(|_| {
            // Left in place, the folder would cost the next try a pause.
            is_new.then(|| fs::remove_dir_all(&dir));
        })?;

        let mut redis = start_redis(&program, &dir, &socket, self.ephemeral).await?;
        tokio::spawn(greet(
            server.ready(),
            server.addresses(),
            (!self.ephemeral).then(|| client_flags(&self.server)),
        ));
        let serving = async {
            for _ in 0..TRIES {
                if UnixStream::connect(&socket).await.is_ok() {
                    break;
                }
                sleep(RETRY_INTERVAL).await;
            }
            server.run(stop).await
        };
        let outcome = tokio::select! {
            outcome = serving => outcome,
            _ = redis.wait() => bail!("{} has stopped: see {}", program.display(), dir.join("redis.log").display()),
        };
        redis.send(&Order::Stop).await;
        redis.wait().await?;
        outcome.map(|()| ExitCode::SUCCESS)
    }
}

/// Polls, because Linux's signal for it comes when the parent's *thread* ends.
fn parent_ends() -> impl Future<Output = ()> {
    let parent = std::os::unix::process::parent_id();
    async move {
        while std::os::unix::process::parent_id() == parent {
            sleep(5 * RETRY_INTERVAL).await;
        }
    }
}

/// Whether this call made the folder, which then cannot have held a lock.
fn make(dir: &Path) -> io::Result<bool> {
    dir.parent().map(fs::create_dir_all).transpose()?;
    match fs::DirBuilder::new().mode(0o700).create(dir) {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists && dir.is_dir() => Ok(false),
        outcome => outcome.map(|()| true),
    }
}

async fn start_redis(program: &Path, dir: &Path, socket: &Path, ephemeral: bool) -> Result<Supervisor> {
    let claim =
        File::create(dir.join("lock")).with_context(|| format!("cannot write to --dir {}", dir.display()))?;
    for tries in 1.. {
        match claim.try_lock() {
            Ok(()) => break,
            Err(_) if tries < TRIES => sleep(RETRY_INTERVAL).await,
            Err(_) => {
                bail!("another `lockside dev` is using {}: stop it, or give another --dir", dir.display())
            }
        }
    }
    let mut command = vec![program.into(), "--dir".into(), dir.into(), "--unixsocket".into(), socket.into()];
    let durable = if ephemeral { "no" } else { "yes" };
    let settings = "--port 0 --unixsocketperm 600 --appendfsync always --logfile redis.log";
    command.extend(settings.split(' ').chain(["--save", "", "--appendonly", durable]).map(Into::into));
    // As its standard input, the claim on the folder lasts exactly as long as Redis does.
    let mut redis = Supervisor::start(&command, Duration::from_secs(3), |process| {
        // The supervisor outlives even a SIGKILL of this process.
        process.stdin(claim).args(socket.parent().into_iter().flat_map(|dir| [Path::new("--remove"), dir]));
    })?;
    redis.send(&Order::NO_DEADLINE).await;
    Ok(redis)
}

/// What a client needs beside the address, with words in capitals for what only the user knows.
fn client_flags(server: &ServerFlags) -> String {
    let mut flags = String::new();
    if let Some(certificate) = &server.tls_cert {
        // Its own certificate serves as the CA if it is self-signed, or if the file has the whole chain.
        flags += &format!(" --server-ca '{}'", certificate.display().to_string().replace('\'', "'\\''"));
    }
    if server.tls_client_ca.is_some() {
        flags += " --client-cert CERT.pem --client-key KEY.pem";
    } else if server.auth_file.is_some() {
        flags += " --token-file TOKEN-FILE";
    }
    flags
}

/// Without `flags` it prints only the address.
async fn greet(mut ready: tokio::sync::watch::Receiver<bool>, addresses: Vec<Listen>, flags: Option<String>) {
    if let (Ok(_), Some(address)) = (ready.wait_for(|ready| *ready).await, addresses.first()) {
        let program = std::env::args().next().unwrap_or_default();
        let _ = print(flags.map_or(address.to_string(), |flags| {
            format!(
                "\nLockside is ready. Try this in two terminals at once:\n\n    \
                 {program} run demo --server {address}{flags} -- sh -c 'echo I have the lock; sleep 5'\n"
            )
        }));
    }
}
