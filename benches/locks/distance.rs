//! Puts Redis a network away. It uses threads, as tokio's timers are no finer than a millisecond.

use std::{
    io::{Read, Write, copy},
    net::{Shutdown, TcpListener, TcpStream},
    sync::mpsc::sync_channel,
    thread::{sleep, spawn},
    time::{Duration, Instant},
};

use crate::support::Redis;

/// Returns the port of a proxy that passes Redis's replies on after `delay`.
pub fn far_from(redis: &Redis, delay: Duration) -> u16 {
    let (listener, target) = (TcpListener::bind("127.0.0.1:0").unwrap(), redis.port);
    let port = listener.local_addr().unwrap().port();
    spawn(move || listener.incoming().flatten().for_each(|near| drop(carry(near, target, delay))));
    port
}

fn carry(near: TcpStream, target: u16, delay: Duration) -> std::io::Result<()> {
    let far = TcpStream::connect(("127.0.0.1", target))?;
    near.set_nodelay(true)?;
    far.set_nodelay(true)?;
    let (mut near_in, mut far_out) = (near.try_clone()?, far.try_clone()?);
    spawn(move || copy(&mut near_in, &mut far_out).and(far_out.shutdown(Shutdown::Both)));

    let (late, due) = sync_channel(1024);
    spawn(move || {
        let mut buffer = vec![0; 1 << 16];
        while let Ok(length @ 1..) = (&far).read(&mut buffer) {
            let _ = late.send((Instant::now() + delay, buffer[..length].to_vec()));
        }
    });
    spawn(move || {
        for (at, bytes) in due {
            sleep(at - Instant::now());
            let _ = (&near).write_all(&bytes);
        }
        near.shutdown(Shutdown::Both)
    });
    Ok(())
}
