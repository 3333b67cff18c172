//! Runs the programs under test.

use std::path::PathBuf;
use std::process::Command;

#[derive(Debug)]
pub struct Outcome {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Outcome {
    #[track_caller]
    pub fn ok(self) -> String {
        assert_eq!(self.code, Some(0), "{self:#?}");
        self.stdout
    }

    #[track_caller]
    pub fn fails_with(self, parts: &[&str]) {
        assert!(self.code.is_some_and(|code| code != 0) && !self.stderr.contains("panicked"), "{self:#?}");
        crate::assert_mentions(&self.stderr, parts);
    }
}

pub fn run(command: &mut Command) -> Outcome {
    let output = command.output().unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
    let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    Outcome { code: output.status.code(), stdout, stderr }
}

pub(crate) fn built(name: &str) -> PathBuf {
    let this = std::env::current_exe().unwrap();
    this.ancestors().skip(1).find(|directory| !directory.ends_with("deps")).unwrap().join(name)
}

/// With no kubeconfig from the environment, so that no test can reach a cluster that it did not start.
fn isolated(program: PathBuf) -> Command {
    let mut command = Command::new(program);
    command.env("KUBECONFIG", "/dev/null").env_remove("KUBERNETES_SERVICE_HOST");
    // Kubernetes' servers then spend far less time on collecting garbage. Benchmarks measure them as they are shipped.
    if cfg!(debug_assertions) {
        command.envs([("GOGC", "400"), ("GOMEMLIMIT", "1GiB")]);
    }
    command
}

pub fn convoy() -> Command {
    isolated(built("convoy"))
}

pub fn convoyctl() -> Command {
    isolated(built("convoyctl"))
}

fn tools() -> PathBuf {
    std::env::var_os("CONVOY_KUBE_BIN").expect("CONVOY_KUBE_BIN names the directory that hack/tools.sh prints").into()
}

pub(crate) fn kubectl() -> Command {
    isolated(tools().join("kubectl"))
}

/// A script that can call `kubectl` and `convoyctl`, and stops at its first failure.
pub fn shell(script: &str) -> Command {
    let mut command = isolated("bash".into());
    command.args(["-euo", "pipefail", "-c", &format!("PATH=$0:$PATH\n{script}")]);
    command.arg(std::env::join_paths([built(""), tools()]).unwrap());
    command
}

/// A process that runs for as long as this is held.
pub struct Background(pub std::process::Child);

impl Drop for Background {
    fn drop(&mut self) {
        let _ = (self.0.kill(), self.0.wait());
    }
}

pub fn free_port() -> u16 {
    std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

/// `convoyctl console`, with the link that it prints.
pub fn console(kubeconfig: &std::path::Path, flags: &[&str]) -> (Background, String) {
    let mut command = convoyctl();
    command
        .arg("console")
        .env("KUBECONFIG", kubeconfig)
        .args(flags)
        .stdout(std::process::Stdio::piped())
        .stderr(std::process::Stdio::null());
    let mut process = Background(command.spawn().unwrap());
    let link =
        std::io::BufRead::lines(std::io::BufReader::new(process.0.stdout.as_mut().unwrap())).next().unwrap().unwrap();
    (process, link)
}
