//! Reads and checks JSON Web Tokens.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use ring::signature::{RSA_PKCS1_2048_8192_SHA256, RsaPublicKeyComponents};
use serde_json::Value;

/// What a token says, unchecked. It is null for any other text.
pub fn claims(token: &str) -> Value {
    let payload = token.split('.').nth(1).and_then(decode);
    payload.and_then(|json| serde_json::from_slice(&json).ok()).unwrap_or_default()
}

/// Whether one of the RSA keys of a JSON Web Key Set signed `token`.
pub fn is_signed_by(token: &str, key_set: &Value) -> bool {
    let verify = |key: &Value| {
        let (text, signature) = token.rsplit_once('.')?;
        let key = RsaPublicKeyComponents { n: decode(key["n"].as_str()?)?, e: decode(key["e"].as_str()?)? };
        key.verify(&RSA_PKCS1_2048_8192_SHA256, text.as_bytes(), &decode(signature)?).ok()
    };
    key_set["keys"].as_array().into_iter().flatten().any(|key| verify(key).is_some())
}

fn decode(part: &str) -> Option<Vec<u8>> {
    BASE64_URL_SAFE_NO_PAD.decode(part).ok()
}
