//! Instant queries to a Prometheus server. curl speaks HTTP and TLS, so the library that slurmctld
//! loads has no code for either.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;

use crate::base::files;
use crate::base::input::quoted;
use crate::config::Prometheus;

/// For one query. All of them together must fit the service's own limit.
const TIMEOUT_S: u32 = 8;
const MAX_ANSWER_BYTES: u32 = 64 << 20;
const CURL_TIMED_OUT: i32 = 28;

pub(super) struct Server {
    url: String,
    ca_file: Option<PathBuf>,
    /// A line of curl's configuration, which unlike an argument no other user can see.
    login: String,
}

#[derive(Deserialize)]
struct Reply {
    data: Option<Data>,
    error: Option<String>,
    #[serde(default)]
    warnings: Vec<String>,
}

#[derive(Deserialize)]
struct Data {
    result: Vec<Series>,
}

#[derive(Deserialize)]
struct Series {
    metric: BTreeMap<String, String>,
    value: (f64, String),
}

impl Server {
    pub(super) fn new(settings: &Prometheus, config_file: &Path) -> Result<Self> {
        ensure!(
            !settings.url.contains('@'),
            "[prometheus] url: put the password into token_file instead"
        );
        let beside = |path: &PathBuf| config_file.with_file_name("").join(path);
        let login = |file: PathBuf| -> Result<String> {
            let text = files::read(&file).map_err(files::about(&file))?;
            let secret = text.trim();
            ensure!(
                !secret.is_empty() && !secret.contains(char::is_control),
                "{}: it is empty, or has more than one line",
                file.display()
            );
            // A bearer token has no colon.
            let key = if secret.contains(':') { "user" } else { "oauth2-bearer" };
            Ok(format!(
                "{key} = {}\n",
                serde_json::to_string(secret.trim_start_matches("Bearer "))?
            ))
        };
        Ok(Self {
            url: settings.url.trim().trim_end_matches('/').trim_end_matches("/api/v1").into(),
            ca_file: settings.ca_file.as_ref().map(beside),
            login: settings
                .token_file
                .as_ref()
                .map(beside)
                .map(login)
                .transpose()?
                .unwrap_or_default(),
        })
    }

    /// Each series' labels and its value.
    pub(super) fn ask(&self, query: &str) -> Result<Vec<(BTreeMap<String, String>, f64)>> {
        let (url, (status, body)) = (&self.url, self.post(query)?);
        let reply = serde_json::from_str::<Reply>(&body).ok();
        match (status.as_str(), reply) {
            ("401" | "403", _) if self.login.is_empty() => {
                bail!("{url} wants a login (HTTP {status}); name a token_file under [prometheus]")
            }
            ("401" | "403", _) => bail!("{url} refuses what token_file holds (HTTP {status})"),
            (_, Some(Reply { error: Some(error), .. })) => {
                let hint = if status == "400" { "; check [prometheus] selector" } else { "" };
                bail!(
                    "{url} refuses the query: {:.300}{hint}",
                    error.replace(char::is_control, " ")
                )
            }
            ("200", Some(Reply { data: Some(data), warnings, .. })) => {
                warnings.iter().for_each(|it| log::warn!("{url} warns: {}", quoted(it)));
                let sample = |it: Series| {
                    let value = it
                        .value
                        .1
                        .parse()
                        .ok()
                        .filter(|value: &f64| value.is_finite() && *value >= 0.0)?;
                    Some((it.metric, value))
                };
                Ok(data.result.into_iter().filter_map(sample).collect())
            }
            _ => bail!(
                "{url}/api/v1/query does not answer as Prometheus does (HTTP {status}); check [prometheus] url"
            ),
        }
    }

    fn post(&self, query: &str) -> Result<(String, String)> {
        let mut curl = Command::new("curl");
        curl.args([
            "--disable",
            "--silent",
            "--show-error",
            "--globoff",
            "--proto",
            "=http,https",
            "--config",
            "-",
        ])
        .args([
            "--max-time",
            &TIMEOUT_S.to_string(),
            "--max-filesize",
            &MAX_ANSWER_BYTES.to_string(),
        ])
        .args(["--write-out", "\n%{http_code}", "--data-urlencode", &format!("query={query}")])
        .args(["--url", &format!("{}/api/v1/query", self.url)]);
        self.ca_file.iter().for_each(|file| _ = curl.arg("--cacert").arg(file));
        let streams = curl.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = streams.spawn().context("cannot run curl")?;
        child.stdin.take().expect("it is piped").write_all(self.login.as_bytes())?;
        let output = child.wait_with_output()?;
        let said = String::from_utf8_lossy(&output.stderr);
        ensure!(
            output.status.code() != Some(CURL_TIMED_OUT),
            "{} has not answered in {TIMEOUT_S} s",
            self.url
        );
        ensure!(
            output.status.success(),
            "cannot reach {}: {}",
            self.url,
            said.lines().next().unwrap_or_default()
        );
        let text = String::from_utf8_lossy(&output.stdout);
        let (body, status) = text.rsplit_once('\n').unwrap_or_default();
        Ok((status.into(), body.into()))
    }
}
