//! Decides which hosts and addresses a sandboxed command may reach.

use std::net::IpAddr;

/// A name, `*.domain` or an address, each with a port or for any.
#[derive(Debug, Clone, PartialEq)]
pub struct HostRule {
    host: String,
    pub port: Option<u16>,
}

impl HostRule {
    pub fn parse(text: &str) -> Result<Self, String> {
        let bad = || format!("\"{text}\" is no host; write a name such as pypi.org, *.example.com or localhost:5432");
        let (host, port) = match text.trim().rsplit_once(':') {
            Some((host, port)) if !host.contains(':') || host.ends_with(']') => {
                (host, Some(port.parse().ok().filter(|port| *port > 0).ok_or_else(bad)?))
            }
            _ => (text.trim(), None),
        };
        let host = normalize(host);
        let is_label = |it: &str| !it.is_empty() && it.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
        let is_name = host == "*" || host.strip_prefix("*.").unwrap_or(&host).split('.').all(is_label);
        if is_name || host.parse::<IpAddr>().is_ok() { Ok(Self { host, port }) } else { Err(bad()) }
    }

    /// `host` is as [`normalize`] gives it.
    pub fn covers(&self, host: &str, port: u16) -> bool {
        let is_named = match self.host.strip_prefix('*') {
            Some(domain) => host.ends_with(domain),
            None => self.host == host,
        };
        self.port.is_none_or(|own| own == port)
            && (is_named || host.parse().is_ok_and(|address| self.lists(address, port)))
    }

    /// Whether it names this very address. A name could be made to lead anywhere, so only `localhost` counts.
    pub fn lists(&self, address: IpAddr, port: u16) -> bool {
        let address = address.to_canonical();
        let is_own = self.host.parse::<IpAddr>().is_ok_and(|own| own.to_canonical() == address);
        self.port.is_none_or(|own| own == port) && (is_own || (self.host == "localhost" && address.is_loopback()))
    }

    /// Its host, if that is this machine's loopback.
    pub fn loopback(&self) -> Option<&str> {
        let is_loopback = self.host == "localhost" || self.host.parse::<IpAddr>().is_ok_and(|it| it.is_loopback());
        is_loopback.then_some(&self.host)
    }
}

pub fn normalize(host: &str) -> String {
    host.trim_start_matches('[').trim_end_matches([']', '.']).to_ascii_lowercase()
}

/// Whether an address is on the internet, and not this machine's, its network's or its cloud's.
pub fn is_public(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(address) => !matches!(
            address.octets(),
            [0 | 10 | 127 | 224.., ..]
                | [100, 64..=127, ..]
                | [169, 254, ..]
                | [172, 16..=31, ..]
                | [192, 168, ..]
                | [192, 0, 0, _]
                | [198, 18 | 19, ..]
        ),
        IpAddr::V6(address) => match address.segments() {
            // NAT64 and 6to4 carry an IPv4 address.
            [0x64, 0xff9b, 0, 0, 0, 0, high, low] | [0x2002, high, low, ..] => {
                is_public(IpAddr::V4((u32::from(high) << 16 | u32::from(low)).into()))
            }
            [first, ..] => first & 0xe000 == 0x2000,
        },
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn covers(rule: &str, host: &str, port: u16) -> bool {
        HostRule::parse(rule).unwrap().covers(&normalize(host), port)
    }

    #[test]
    fn a_rule_covers_its_own_name_and_no_lookalike() {
        assert!(covers("Example.com", "EXAMPLE.com.", 443) && !covers("example.com", "a.example.com", 443));
        assert!(covers("*.example.com", "a.b.example.com", 80));
        assert!(!covers("*.example.com", "badexample.com", 80) && !covers("*.example.com", "example.com", 80));
        assert!(covers("example.com:8080", "example.com", 8080) && !covers("example.com:8080", "example.com", 80));
        assert!(covers("[::1]:80", "[::1]", 80) && covers("::1", "[0::1]", 80) && covers("localhost", "127.0.0.1", 1));
    }

    #[test]
    fn a_url_is_no_rule() {
        for bad in ["https://example.com", "example.com/a", "", "a.*.com", "a:0", "a:99999", "a b"] {
            assert!(HostRule::parse(bad).is_err(), "{bad}");
        }
    }

    #[test]
    fn private_addresses_are_known_in_each_spelling() {
        let private = ["0.0.0.0", "10.1.2.3", "169.254.1.1", "100.64.0.1", "::", "::ffff:127.0.0.1", "fd00::1"];
        for address in private.into_iter().chain(["fe80::1", "64:ff9b::a00:1", "2002:7f00:1::", "172.31.0.1"]) {
            assert!(!is_public(address.parse().unwrap()), "{address}");
        }
        assert!(["203.0.113.9", "2001:db8::1", "172.32.0.1"].iter().all(|it| is_public(it.parse().unwrap())));
    }
}
