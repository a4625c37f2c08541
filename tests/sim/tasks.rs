//! Runs the clients and the faults. Woken tasks run oldest first, because a server that crashes
//! wakes its callers in an order that depends on what else the process has spawned.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    task::{Context, Wake, Waker},
};

use futures_util::future::LocalBoxFuture;
use parking_lot::Mutex;

type Woken = Arc<Mutex<BTreeSet<u64>>>;

struct Alarm(u64, Woken);

impl Wake for Alarm {
    fn wake(self: Arc<Self>) {
        self.1.lock().insert(self.0);
    }
}

#[derive(Default)]
pub struct Tasks {
    running: BTreeMap<u64, (LocalBoxFuture<'static, ()>, Waker)>,
    woken: Woken,
    started: u64,
}

impl Tasks {
    pub fn start(&mut self, task: LocalBoxFuture<'static, ()>) {
        self.started += 1;
        let waker = Waker::from(Arc::new(Alarm(self.started, self.woken.clone())));
        waker.wake_by_ref();
        self.running.insert(self.started, (task, waker));
    }

    pub fn run_woken(&mut self) {
        let next = || self.woken.lock().pop_first();
        while let Some(number) = next() {
            let Some((task, waker)) = self.running.get_mut(&number) else { continue };
            if task.as_mut().poll(&mut Context::from_waker(waker)).is_ready() {
                self.running.remove(&number);
            }
        }
    }
}
