//! Signs the JWT by which a client proves that it holds its private key (RFC 7523).
//!
//! rmcp can do this only with a second cryptography library, which takes minutes to build.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use rhagent_config::disk;
use rhagent_core::text::random_id;
use rhagent_core::{Error, Result};
use ring::rand::SystemRandom;
use ring::signature::{ECDSA_P256_SHA256_FIXED_SIGNING, EcdsaKeyPair, RSA_PKCS1_SHA256, RsaKeyPair};
use rustls::pki_types::PrivatePkcs8KeyDer;
use rustls::pki_types::pem::PemObject;
use serde_json::json;

const LIFETIME_SECONDS: i64 = 300;

pub fn sign(key_file: &str, client_id: &str, audience: &str) -> Result<String> {
    let unusable = || {
        Error::config(format!("{key_file} holds no P-256 or RSA key in PKCS#8 form"))
            .help("`openssl pkcs8 -topk8 -nocrypt` converts one")
    };
    let key = PrivatePkcs8KeyDer::from_pem_slice(disk::read_text(key_file.as_ref())?.as_bytes());
    let (key, random) = (key.map_err(|_| unusable())?, SystemRandom::new());
    let now = jiff::Timestamp::now().as_second();
    let claims = json!({
        "iss": client_id, "sub": client_id, "aud": audience, "iat": now, "exp": now + LIFETIME_SECONDS, "jti": random_id(),
    });
    let unsigned = |algorithm| {
        let parts = [&json!({ "alg": algorithm, "typ": "JWT" }), &claims];
        parts.map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string())).join(".")
    };
    let (text, signature) =
        match EcdsaKeyPair::from_pkcs8(&ECDSA_P256_SHA256_FIXED_SIGNING, key.secret_pkcs8_der(), &random) {
            Ok(pair) => {
                let text = unsigned("ES256");
                let signature = pair.sign(&random, text.as_bytes()).map_err(|_| unusable())?;
                (text, signature.as_ref().to_vec())
            }
            Err(_) => {
                let pair = RsaKeyPair::from_pkcs8(key.secret_pkcs8_der()).map_err(|_| unusable())?;
                let (text, mut signature) = (unsigned("RS256"), vec![0; pair.public().modulus_len()]);
                pair.sign(&RSA_PKCS1_SHA256, &random, text.as_bytes(), &mut signature).map_err(|_| unusable())?;
                (text, signature)
            }
        };
    Ok(format!("{text}.{}", BASE64_URL_SAFE_NO_PAD.encode(signature)))
}
