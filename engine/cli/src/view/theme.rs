//! Palettes: named styles read from data, and brought down to the colours that the terminal has.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use nu_ansi_term::{Color, Style};
use rhagent_config::{disk, parse_toml};
use rhagent_core::{Error, Result, shipped};
use toml::Table;

use super::text::layer;

/// How many styles may refer to one another in a chain.
const DEEPEST_REFERENCE: usize = 8;
const SHADES: [&str; 2] = ["dark", "light"];

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Depth {
    /// No styles at all, as for a pipe.
    #[default]
    Plain,
    /// Bold and the like, and no colour.
    Colourless,
    Indexed,
    Full,
}

impl Depth {
    pub fn of_terminal() -> Self {
        let variable = |name| std::env::var(name).unwrap_or_default();
        match variable("COLORTERM").as_str() {
            _ if !variable("NO_COLOR").is_empty() => Self::Colourless,
            "truecolor" | "24bit" => Self::Full,
            _ => Self::Indexed,
        }
    }
}

#[derive(Default)]
pub struct Theme {
    pub depth: Depth,
    styles: HashMap<String, Style>,
}

fn shipped() -> &'static Table {
    static SHIPPED: std::sync::LazyLock<Table> = std::sync::LazyLock::new(|| {
        shipped::text("themes.toml").and_then(|text| text.parse().ok()).unwrap_or_default()
    });
    &SHIPPED
}

fn home_files(home: Option<&Path>) -> Vec<(String, PathBuf)> {
    let files = home.into_iter().flat_map(|home| disk::entries(&home.join("themes")));
    let named = |file: PathBuf| Some((file.file_name()?.to_str()?.strip_suffix(".toml")?.to_owned(), file));
    let mut all: Vec<(String, PathBuf)> = files.filter_map(named).collect();
    for package in home.into_iter().flat_map(|home| disk::entries(&home.join("extensions"))) {
        for (name, file) in disk::entries(&package.join("themes")).into_iter().filter_map(named) {
            let is_taken = shipped().contains_key(&name) || all.iter().any(|(other, _)| *other == name);
            let package = package.file_name().unwrap_or_default().display();
            all.push((if is_taken { format!("{package}:{name}") } else { name }, file));
        }
    }
    all
}

/// The shipped palettes, then the home's.
pub fn names(home: Option<&Path>) -> Vec<String> {
    let own = home_files(home).into_iter().map(|(name, _)| name).filter(|name| !shipped().contains_key(name));
    shipped().keys().cloned().chain(own).collect()
}

impl Theme {
    /// The palette `name`, in the `shade` light or dark. What it leaves out is as in `default`.
    pub fn load(home: Option<&Path>, name: &str, shade: &str, depth: Depth) -> Result<Self> {
        if !SHADES.contains(&shade) {
            return Err(Error::unknown("shade", shade, SHADES));
        }
        let file = home_files(home).into_iter().find(|(own, _)| own == name).map(|(_, file)| file);
        if file.is_none() && !shipped().contains_key(name) {
            return Err(Error::unknown("theme", name, names(home).iter().map(String::as_str)));
        }
        let own: Option<toml::Value> = file.as_ref().map(|it| parse_toml(it, &disk::read_text(it)?)).transpose()?;
        if let Some((file, own)) = file.as_ref().zip(own.as_ref()) {
            check_names(own, &disk::read_text(file)?).map_err(|error| error.in_file(file))?;
        }
        let mut written = HashMap::new();
        for palette in [shipped().get("default"), shipped().get(name), own.as_ref()].into_iter().flatten() {
            let tables = [Some(palette), palette.get(shade)].into_iter().flatten().filter_map(|it| it.as_table());
            let entries = tables.flatten().filter(|(_, value)| !value.is_table());
            written.extend(entries.map(|(role, value)| (role.as_str(), value.as_str().unwrap_or("(not a string)"))));
        }
        let resolve = |role: &&str| Ok((role.to_string(), resolve(role, &written, depth, DEEPEST_REFERENCE)?));
        let styles = written.keys().map(resolve).collect::<Result<_>>();
        Ok(Self { depth, styles: styles.map_err(|error| error.in_file(file.unwrap_or("themes.toml".into())))? })
    }

    /// One of the palette's styles.
    pub fn get(&self, role: &str) -> Style {
        self.styles.get(role).copied().unwrap_or_default()
    }

    /// The style that words such as `bold accent on #202020` describe.
    pub fn style(&self, words: &str) -> Result<Style> {
        parse(words, self.depth, &|role| {
            let unknown = || Error::unknown("style", role, self.styles.keys().map(String::as_str));
            self.styles.get(role).copied().ok_or_else(unknown)
        })
    }
}

/// Refuses a section that is no shade, and a style that is one typo from a shipped one and that nothing refers to.
fn check_names(palette: &toml::Value, text: &str) -> Result<()> {
    fn names(palette: &toml::Value) -> impl Iterator<Item = (&String, &toml::Value)> {
        let tables = std::iter::once(palette).chain(SHADES.into_iter().filter_map(|shade| palette.get(shade)));
        tables.filter_map(toml::Value::as_table).flatten()
    }
    let known: Vec<&str> = names(&shipped()["default"]).map(|(name, _)| name.as_str()).collect();
    for (name, value) in names(palette).filter(|(name, _)| !known.contains(&name.as_str())) {
        let line = text.lines().position(|line| line.trim_start_matches([' ', '[']).starts_with(name)).map(|at| at + 1);
        let is_referred_to = names(palette).any(|(_, it)| it.as_str().is_some_and(|it| it.contains(name)));
        if value.is_table() {
            return Err(Error::unknown("section", name, SHADES).at_line(line));
        } else if !is_referred_to && known.iter().any(|known| strsim::damerau_levenshtein(name, known) == 1) {
            return Err(Error::unknown("style", name, known).at_line(line));
        }
    }
    Ok(())
}

fn resolve(role: &str, written: &HashMap<&str, &str>, depth: Depth, room: usize) -> Result<Style> {
    let unknown = || {
        Error::config(format!("`{role}` is not a style")).help("write a colour as \"#rrggbb\", or name another style")
    };
    let words = written.get(role).ok_or_else(unknown)?;
    let room = room.checked_sub(1).ok_or_else(|| Error::config(format!("the style `{role}` refers to itself")))?;
    parse(words, depth, &|other| resolve(other, written, depth, room))
}

fn parse(words: &str, depth: Depth, named: &dyn Fn(&str) -> Result<Style>) -> Result<Style> {
    let (mut style, mut is_background) = (Style::new(), false);
    for word in words.split_whitespace() {
        let hex = word.strip_prefix('#').filter(|hex| hex.len() == 6).and_then(|hex| u32::from_str_radix(hex, 16).ok());
        let next = match (word, hex) {
            ("on", _) => {
                is_background = true;
                continue;
            }
            ("bold", _) => Style::new().bold(),
            ("faint", _) => Style::new().dimmed(),
            ("italic", _) => Style::new().italic(),
            ("underline", _) => Style::new().underline(),
            ("reverse", _) => Style::new().reverse(),
            (_, Some(rgb)) => Style { foreground: colour(rgb, depth), ..Style::new() },
            _ => named(word).or_else(|unknown| terminal_colour(word, depth).ok_or(unknown))?,
        };
        let as_background = Style { background: next.foreground, ..Style::new() };
        style = layer(style, if std::mem::take(&mut is_background) { as_background } else { next });
    }
    Ok(if depth == Depth::Plain { Style::new() } else { style })
}

/// One of the terminal's own colours, by its usual name.
fn terminal_colour(name: &str, depth: Depth) -> Option<Style> {
    const NAMES: [&str; 9] = ["black", "red", "green", "yellow", "blue", "magenta", "cyan", "white", "gray"];
    let number = NAMES.iter().position(|it| *it == name.replace("grey", "gray"))? as u8;
    let foreground = matches!(depth, Depth::Indexed | Depth::Full).then_some(Color::Fixed(number));
    Some(Style { foreground, ..Style::new() })
}

fn colour(rgb: u32, depth: Depth) -> Option<Color> {
    let [_, red, green, blue] = rgb.to_be_bytes();
    match depth {
        Depth::Plain | Depth::Colourless => None,
        Depth::Full => Some(Color::Rgb(red, green, blue)),
        Depth::Indexed => Some(Color::Fixed(nearest_of_256([red, green, blue].map(i32::from)))),
    }
}

/// The nearest of xterm's colour cube and grey ramp. The first 16 colours differ between terminals.
fn nearest_of_256(rgb: [i32; 3]) -> u8 {
    const LEVELS: [i32; 6] = [0, 95, 135, 175, 215, 255];
    let steps = rgb.map(|part| (0..6).min_by_key(|step| (LEVELS[*step] - part).abs()).unwrap_or(0));
    let grey = ((rgb.iter().sum::<i32>() / 3 - 3) / 10).clamp(0, 23);
    let distance = |other: [i32; 3]| rgb.iter().zip(other).map(|(a, b)| (a - b).pow(2)).sum::<i32>();
    match distance(steps.map(|step| LEVELS[step])) <= distance([8 + 10 * grey; 3]) {
        true => (16 + 36 * steps[0] + 6 * steps[1] + steps[2]) as u8,
        false => 232 + grey as u8,
    }
}
