//! Chromium, driven through WebDriver.

use std::process::{Command, Stdio};

use base64::prelude::{BASE64_STANDARD, Engine};
use http::Method;

use convoy_test::*;

pub const BACKSPACE: &str = "\u{e003}";
pub const TAB: &str = "\u{e004}";
pub const ENTER: &str = "\u{e007}";
pub const ESCAPE: &str = "\u{e00c}";
pub const DOWN: &str = "\u{e015}";

pub struct Browser {
    driver: Api,
    session: String,
    _process: Background,
}

impl Browser {
    pub fn start(fed: &Federation) -> Self {
        let port = free_port();
        let process = Command::new("chromedriver").arg(format!("--port={port}")).stdout(Stdio::null()).spawn();
        let process = Background(process.expect("chromedriver is on PATH, as hack/packages.sh makes sure"));
        until("the driver to listen", || std::net::TcpStream::connect(("127.0.0.1", port)).is_ok());
        let mut flags = vec![
            "--headless",
            "--disable-gpu",
            "--disable-quic",
            "--no-first-run",
            "--disable-background-networking",
            "--disable-component-update",
            "--disable-sync",
            "--disable-dev-shm-usage",
            "--window-size=1280,860",
            "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
        ];
        flags.extend(rustix::process::geteuid().is_root().then_some("--no-sandbox"));
        let wanted = json!({"capabilities": {"alwaysMatch": {"goog:chromeOptions": {"args": flags}}}});
        let driver = fed.hub.at(&format!("http://127.0.0.1:{port}"));
        let session = format!(
            "/session/{}",
            text(&driver.call(Method::POST, "/session", &wanted).unwrap()["value"]["sessionId"])
        );
        Self { driver, session, _process: process }
    }

    #[track_caller]
    fn command(&self, method: Method, path: &str, body: &Value) -> Value {
        self.driver.call(method, &format!("{}/{path}", self.session), body).unwrap()["value"].take()
    }

    pub fn open(&self, link: &str) {
        self.command(Method::POST, "url", &json!({"url": link}));
    }

    pub fn evaluate(&self, expression: &str) -> Value {
        self.command(Method::POST, "execute/sync", &json!({"script": format!("return {expression}"), "args": []}))
    }

    /// Real key presses, to whatever has the focus.
    pub fn press(&self, keys: &str) {
        let presses = keys.chars().flat_map(|key| ["keyDown", "keyUp"].map(|kind| json!({"type": kind, "value": key})));
        let keyboard = json!({"type": "key", "id": "keyboard", "actions": presses.collect::<Value>()});
        self.command(Method::POST, "actions", &json!({"actions": [keyboard]}));
    }

    /// Where the middle of the first element that matches is, once it has been scrolled into view.
    pub fn locate(&self, selector: &str) -> Value {
        let find = format!("document.querySelector({})", json!(selector));
        self.evaluate(&format!(
            "({find}.scrollIntoView({{block: 'nearest'}}), ((it) => [it.x + it.width / 2, it.y + it.height / 2].map(Math.round))({find}.getBoundingClientRect()))"
        ))
    }

    /// A real click, on whatever is at that point now.
    pub fn click(&self, point: &Value) {
        let steps = json!([{"type": "pointerMove", "x": point[0], "y": point[1]}, {"type": "pointerDown", "button": 0}, {"type": "pointerUp", "button": 0}]);
        self.command(
            Method::POST,
            "actions",
            &json!({"actions": [{"type": "pointer", "id": "mouse", "actions": steps}]}),
        );
    }

    pub fn new_tab(&self) {
        let handle = self.command(Method::POST, "window/new", &json!({"type": "tab"}))["handle"].take();
        self.command(Method::POST, "window", &json!({"handle": handle}));
    }

    /// A headless window cannot be as narrow as a phone, so the screen is emulated.
    pub fn resize(&self, width: u32, height: u32) {
        let metrics = json!({"width": width, "height": height, "deviceScaleFactor": 1, "mobile": false});
        self.command(
            Method::POST,
            "goog/cdp/execute",
            &json!({"cmd": "Emulation.setDeviceMetricsOverride", "params": metrics}),
        );
    }

    pub fn shown(&self) -> String {
        text(&self.evaluate("document.body.innerText")).to_owned()
    }

    /// Waits until all of these can be read on the page.
    #[track_caller]
    pub fn until_shown(&self, parts: &[&str]) {
        until_eq(&format!("{parts:?}"), None::<String>, || {
            let shown = self.shown();
            parts.iter().any(|part| !shown.contains(part)).then_some(shown)
        });
    }

    pub fn focused(&self) -> Value {
        self.evaluate("document.activeElement.textContent")
    }

    /// Into the directory that `CONVOY_SCREENSHOTS` names, if it is set.
    pub fn photograph(&self, name: &str) {
        if let Some(directory) = std::env::var_os("CONVOY_SCREENSHOTS") {
            let image = BASE64_STANDARD.decode(text(&self.command(Method::GET, "screenshot", &Value::Null))).unwrap();
            std::fs::write(std::path::Path::new(&directory).join(format!("{name}.png")), image).unwrap();
        }
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        let _ = self.driver.call(Method::DELETE, &self.session, &Value::Null);
    }
}
