//! Lists prefixes that hold keys which `object_store` cannot represent.
//!
//! One key with `//`, a `.` or `..` part, or a control character makes that library fail the whole
//! page of a listing. The store here percent-encodes those parts in the server's response first.

use std::sync::LazyLock;
use std::time::Duration;

use async_trait::async_trait;
use lance_io::object_store::StorageOptions;
use lance_io::object_store::providers::aws::build_aws_credential;
use object_store::aws::{AmazonS3, AmazonS3Builder, AmazonS3ConfigKey, resolve_bucket_region};
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpRequest, HttpResponse, HttpService, ReqwestConnector,
};
use object_store::{ClientOptions, RetryConfig};
use regex::{Captures, Regex};

use super::bucket::lance_params;

static KEY: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"<(Key|Prefix)>([^<]*)<").expect("a valid pattern"));

/// A control character, or an XML character reference that may stand for one.
static CHARACTER: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"[[:cntrl:]]|&#x([[:xdigit:]]+);|&#([0-9]+);").expect("a valid pattern")
});

/// A store for listing a bucket. It is configured as Lance configures its own, which does not
/// accept another HTTP client.
pub(super) async fn lister(bucket: &str) -> object_store::Result<AmazonS3> {
    let generic = |cause| object_store::Error::Generic { store: "S3", source: Box::new(cause) };
    let params = lance_params();
    let mut options = StorageOptions::new(params.storage_options().cloned().unwrap_or_default());
    options.with_env_s3();
    let (mut config, client) =
        (options.as_s3_options(), options.client_options().map_err(generic)?);
    let endpoints = [AmazonS3ConfigKey::S3Endpoint, AmazonS3ConfigKey::Endpoint];
    let mut has_endpoint = endpoints.iter().any(|key| config.contains_key(key));
    let mut region = config.get(&AmazonS3ConfigKey::Region).cloned();
    if std::env::var_os("AWS_PROFILE").is_some() {
        let profile = aws_config::load_defaults(aws_config::BehaviorVersion::latest()).await;
        if let Some(endpoint) = profile.endpoint_url().filter(|_| !has_endpoint) {
            config.insert(AmazonS3ConfigKey::Endpoint, endpoint.to_owned());
            has_endpoint = true;
        }
        region = region.or(profile.region().filter(|_| has_endpoint).map(ToString::to_string));
    }
    if region.is_none() && !has_endpoint {
        region = Some(resolve_bucket_region(bucket, &client).await?);
    }
    let (credentials, region) = build_aws_credential(
        params.s3_credentials_refresh_offset,
        None,
        Some(&config),
        region,
        params.get_accessor(),
        options.aws_provider_scheme().map_err(generic)?,
    )
    .await
    .map_err(generic)?;
    let retry = RetryConfig {
        max_retries: options.client_max_retries(),
        retry_timeout: Duration::from_secs(options.client_retry_timeout()),
        ..RetryConfig::default()
    };
    let builder = AmazonS3Builder::new().with_client_options(client);
    (config.into_iter().fold(builder, |builder, (key, value)| builder.with_config(key, value)))
        .with_bucket_name(bucket)
        .with_credentials(credentials)
        .with_region(region)
        .with_retry(retry)
        .with_http_connector(Connector)
        .build()
}

#[derive(Debug)]
struct Connector;

impl HttpConnector for Connector {
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(KeyEncoder(ReqwestConnector::default().connect(options)?)))
    }
}

#[derive(Debug)]
struct KeyEncoder(HttpClient);

#[async_trait]
impl HttpService for KeyEncoder {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let (parts, body) = self.0.execute(request).await?.into_parts();
        let body = body.bytes().await?;
        let element = |found: &Captures<'_>| format!("<{}>{}<", &found[1], encode(&found[2]));
        let body = KEY.replace_all(&String::from_utf8_lossy(&body), element).into_owned();
        Ok(HttpResponse::from_parts(parts, body.into()))
    }
}

/// Percent-encodes the odd parts of a key that is in XML. Other keys stay as they are.
fn encode(key: &str) -> String {
    let key = CHARACTER.replace_all(key, |found: &Captures<'_>| {
        let code = match (found.get(1), found.get(2)) {
            (Some(hexadecimal), _) => u8::from_str_radix(hexadecimal.as_str(), 16).ok(),
            (_, Some(decimal)) => decimal.as_str().parse().ok(),
            _ => found[0].bytes().next(),
        };
        let control = code.filter(u8::is_ascii_control);
        control.map_or_else(|| found[0].to_owned(), |code| format!("%{code:02X}"))
    });
    let part = |part: &str| match part.strip_suffix('/').unwrap_or(part) {
        "" => "%2F/".to_owned(),
        "." | ".." => part.replace('.', "%2E"),
        _ => part.to_owned(),
    };
    key.split_inclusive('/').map(part).collect()
}
