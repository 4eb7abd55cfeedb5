//! Serves the page on 127.0.0.1, to that page alone.
//!
//! Every path starts with a random token, which keeps out other users and other sites. The `Host`
//! check defeats DNS rebinding, and the `Origin` check holds even if the token leaks.

use std::io::{self, Write};
use std::net::Ipv4Addr;
use std::path::Path;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;
use std::time::{Duration, Instant};

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use fluomix_core::stream::MAX_RANK;
use fluomix_engine::{Error, Result};
use parking_lot::{Mutex, MutexGuard};
use tempfile::TempPath;
use tiny_http::{Header, Method, Request, Response};

use super::view::View;
use super::{Command, Raster};

/// A page that stops reading holds a thread until it goes away. Past this many, requests are refused.
const MAX_ANSWERS_UNDER_WAY: usize = 64;
const SAFETY_HEADERS: [(&str, &str); 5] = [
    ("Content-Security-Policy", "default-src 'self'; img-src data:; base-uri 'none'; frame-ancestors 'none'"),
    ("Cross-Origin-Resource-Policy", "same-origin"),
    ("Referrer-Policy", "same-origin"),
    ("X-Content-Type-Options", "nosniff"),
    ("Cache-Control", "no-store"),
];

/// The page's server. It stops when dropped.
pub struct Server {
    http: Arc<tiny_http::Server>,
    site: Arc<Site>,
    pub(super) commands: Receiver<Command>,
}

struct Site {
    port: u16,
    token: String,
    view: Mutex<View>,
    commands: Sender<Command>,
}

/// A status, a media type and a body.
type Answer = (u16, &'static str, Vec<u8>);

impl Server {
    /// Serves an image from `source` on a port that the system picks.
    pub fn start(raster: Raster, source: String) -> Result<Self> {
        let http = tiny_http::Server::http((Ipv4Addr::LOCALHOST, 0))
            .map_err(|error| Error::failed(format!("cannot serve the page: {error}")))?;
        let mut secret = [0; 18];
        getrandom::fill(&mut secret).map_err(Error::failed)?;
        let (sender, commands) = mpsc::channel();
        let site = Site {
            port: http.server_addr().to_ip().expect("an IP address was bound").port(),
            token: BASE64_URL_SAFE_NO_PAD.encode(secret),
            view: Mutex::new(View::new(raster, source)),
            commands: sender,
        };
        let server = Self { http: Arc::new(http), site: Arc::new(site), commands };
        let (http, site) = (Arc::clone(&server.http), Arc::clone(&server.site));
        thread::spawn(move || {
            for request in http.incoming_requests().filter(|_| Arc::strong_count(&site) < MAX_ANSWERS_UNDER_WAY) {
                let site = Arc::clone(&site);
                thread::spawn(move || site.serve(request));
            }
        });
        Ok(server)
    }

    /// The page's address. Whoever has it can see and control the scan.
    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}/{}/", self.site.port, self.site.token)
    }

    /// Opens the page in the user's browser, and gives that some time to do so.
    ///
    /// Other users can read a command line, so the browser gets a private file that redirects it,
    /// which lasts until the result is dropped. It lies in `folder`, as sandboxed browsers cannot
    /// read the system's temporary files.
    pub fn open_page(&self, folder: &Path) -> io::Result<TempPath> {
        let mut file = tempfile::Builder::new().prefix("open-").suffix(".html").tempfile_in(folder)?;
        write!(file, r#"<!doctype html><meta http-equiv="refresh" content="0; url={}">"#, self.url())?;
        let path = file.into_temp_path();
        open::that_detached(std::path::absolute(&path)?)?;
        self.wait_until(Duration::from_secs(8), |view| view.watched);
        Ok(path)
    }

    /// Tells the page that the run is over, and gives it a moment to fetch the last pixels.
    pub fn end(self) {
        self.view().ended = true;
        self.wait_until(Duration::from_secs(2), |view| view.seen_to_end || !view.watched);
    }

    pub(super) fn view(&self) -> MutexGuard<'_, View> {
        self.site.view.lock()
    }

    fn wait_until(&self, patience: Duration, done: impl Fn(&View) -> bool) {
        let start = Instant::now();
        // Two owners are the server and its listener; any more are answers still being written.
        while start.elapsed() < patience && !(done(&self.view()) && Arc::strong_count(&self.site) <= 2) {
            thread::sleep(Duration::from_millis(5));
        }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.http.unblock();
    }
}

impl Site {
    fn serve(&self, request: Request) {
        let (status, media_type, body) = match self.admitted_path(&request) {
            Some(path) => self.answer(request.method(), path).unwrap_or((404, "text/plain", b"Not found".into())),
            None => (403, "text/plain", b"Open the address that fluomix printed.".into()),
        };
        let mut response = Response::from_data(body).with_status_code(status).with_chunked_threshold(usize::MAX);
        for (name, value) in SAFETY_HEADERS.into_iter().chain([("Content-Type", media_type)]) {
            response.add_header(Header::from_bytes(name, value).expect("an ASCII header"));
        }
        // Written in two pieces, the body would wait 40 ms for the header to be acknowledged.
        let mut bytes = Vec::new();
        let printed = response.raw_print(&mut bytes, request.http_version().clone(), &[], false, None);
        let mut connection = request.into_writer();
        // A page that has gone away needs no answer.
        let _ = printed.and_then(|()| connection.write_all(&bytes)).and_then(|()| connection.flush());
    }

    /// The path after the token, if the request may be answered.
    fn admitted_path<'a>(&self, request: &'a Request) -> Option<&'a str> {
        let header = |name| request.headers().iter().find(|header| header.field.equiv(name)).map(|h| h.value.as_str());
        let host = header("Host")?;
        let (token, path) = request.url().strip_prefix('/')?.split_once('/')?;
        let admitted = ["127.0.0.1", "localhost"].iter().any(|name| host == format!("{name}:{}", self.port))
            && header("Origin").is_none_or(|origin| origin.strip_prefix("http://") == Some(host))
            // Hashes compare in constant time.
            && blake3::hash(token.as_bytes()) == blake3::hash(self.token.as_bytes());
        admitted.then_some(path)
    }

    fn answer(&self, method: &Method, path: &str) -> Option<Answer> {
        let parts: Vec<&str> = path.split('/').collect();
        let (media_type, body) = match (method, &parts[..]) {
            (Method::Get, [""]) => ("text/html; charset=utf-8", include_str!("page/index.html").into()),
            (Method::Get, ["page.css"]) => ("text/css; charset=utf-8", include_str!("page/page.css").into()),
            (Method::Get, ["page.js"]) => ("text/javascript; charset=utf-8", include_str!("page/page.js").into()),
            (Method::Get, ["model"]) => ("application/json", self.view.lock().model().to_string().into()),
            (Method::Get, ["pixels", since]) => {
                ("application/octet-stream", self.view.lock().pixels(since.parse().ok()?))
            }
            (Method::Post, words) => {
                self.commands.send(command(words)?).ok()?;
                ("text/plain", Vec::new())
            }
            _ => return None,
        };
        Some((200, media_type, body))
    }
}

fn command(words: &[&str]) -> Option<Command> {
    match words {
        ["start"] => Some(Command::Start),
        ["stop"] => Some(Command::Stop),
        ["use-learned"] => Some(Command::UseLearned),
        ["learn", learner, rank] => {
            let rank = rank.parse().ok().filter(|rank| (1..=MAX_RANK).contains(rank))?;
            Some(Command::Learn(learner.parse().ok()?, rank))
        }
        _ => None,
    }
}
