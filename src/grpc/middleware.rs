//! What every call passes through on its way to tonic's generated code.

use std::{
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};

use futures_util::{TryFutureExt, future::BoxFuture};
use tokio::time::{Instant, timeout_at};
use tonic::{
    Status,
    body::Body,
    codegen::http::{HeaderMap, Request, Response},
};
use tower::Service;

use super::{metering::Metered, shared_stream::SharedStream};
use crate::{
    limits::LARGE_REQUEST_BYTES,
    lock::{Memory, Quota},
    model::Error,
};

#[derive(Clone)]
pub struct Middleware<S> {
    inner: S,
    large_requests: Arc<Quota>,
    memory: Arc<Memory>,
}

impl<S> Middleware<S> {
    pub fn layer(memory: Arc<Memory>) -> impl tower::Layer<S, Service = Self> + Clone {
        let quota =
            Arc::new(Quota::new("bytes of large requests arriving at one server", LARGE_REQUEST_BYTES));
        tower::layer::layer_fn(move |inner| Self {
            inner,
            large_requests: quota.clone(),
            memory: memory.clone(),
        })
    }
}

fn timeout_of(headers: &HeaderMap) -> Option<Duration> {
    let text = headers.get("grpc-timeout")?.to_str().ok()?;
    let (count, unit) = text.split_at_checked(text.len().checked_sub(1)?)?;
    let unit = match unit {
        "H" => Duration::from_hours(1),
        "M" => Duration::from_mins(1),
        "S" => Duration::from_secs(1),
        "m" => Duration::from_millis(1),
        "u" => Duration::from_micros(1),
        "n" => Duration::from_nanos(1),
        _ => return None,
    };
    unit.checked_mul(count.parse().ok()?)
}

impl<S> Service<Request<Body>> for Middleware<S>
where
    S: Service<Request<Body>, Response = Response<Body>, Future: Send + 'static>,
{
    type Response = S::Response;
    type Error = S::Error;
    type Future = BoxFuture<'static, Result<S::Response, S::Error>>;

    fn poll_ready(&mut self, task: &mut Context) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(task)
    }

    fn call(&mut self, request: Request<Body>) -> Self::Future {
        let deadline = timeout_of(request.headers()).and_then(|timeout| Instant::now().checked_add(timeout));
        let request =
            request.map(|body| Metered::wrap(body, self.large_requests.clone(), self.memory.clone()));
        let call = self.inner.call(request).map_ok(SharedStream::swap_in);
        let Some(deadline) = deadline else { return Box::pin(call) };
        // tonic would answer CANCELLED. It starts its own timer just after this one, and looks at this one first.
        Box::pin(async move {
            timeout_at(deadline, call).await.unwrap_or_else(|_| Ok(Status::from(Error::Deadline).into_http()))
        })
    }
}
