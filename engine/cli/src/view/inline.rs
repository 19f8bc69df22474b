//! The Markdown inside one line: emphasis, code and links.

use nu_ansi_term::Style;
use pulldown_cmark::{Event, LinkType, Options, Parser, Tag, TagEnd};

use super::text::{Text, layer};
use super::theme::{Depth, Theme};

pub fn render(line: &str, theme: &Theme) -> Text {
    if !line.contains(['*', '_', '`', '[', '~', '\\', '<', '&']) {
        return Text::plain(line);
    }
    // The mark in front keeps the parser from seeing a block, such as a list, where the line begins.
    let source = format!("¦ {line}");
    let (mut text, mut styles, mut targets) = (Text::default(), Vec::<Style>::new(), Vec::new());
    let mut is_first = true;
    for event in Parser::new_ext(&source, Options::ENABLE_STRIKETHROUGH) {
        let style = styles.last().copied().unwrap_or_default();
        match event {
            Event::Start(tag) => styles.push(layer(
                style,
                match tag {
                    Tag::Emphasis => Style::new().italic(),
                    Tag::Strong => Style::new().bold(),
                    Tag::Strikethrough => Style::new().strikethrough(),
                    Tag::Link { dest_url, link_type, .. } | Tag::Image { dest_url, link_type, .. } => {
                        targets.push(Some(dest_url).filter(|_| link_type == LinkType::Inline));
                        theme.get("link")
                    }
                    _ => Style::new(),
                },
            )),
            Event::End(tag) => {
                styles.pop();
                // Where a link leads is always shown, so that its words cannot mislead.
                if matches!(tag, TagEnd::Link | TagEnd::Image)
                    && let Some(target) = targets.pop().flatten().filter(|it| !text.unstyled().ends_with(&**it))
                {
                    text.push(theme.get("dim"), &format!(" ({target})"));
                }
            }
            Event::Code(code) if theme.depth == Depth::Colourless => text.push(style, &format!("`{code}`")),
            Event::Code(code) => text.push(layer(style, theme.get("code")), &code),
            Event::Text(words) if std::mem::take(&mut is_first) => {
                text.push(style, words.strip_prefix("¦ ").unwrap_or_default());
            }
            Event::Text(words) | Event::InlineHtml(words) | Event::Html(words) => text.push(style, &words),
            _ => text.push(style, " "),
        }
    }
    text
}
