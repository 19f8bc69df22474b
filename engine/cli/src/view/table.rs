//! A Markdown table, laid out to fit the screen.

use super::inline;
use super::text::{Fit, Text};
use super::theme::Theme;

const GAP: &str = "  ";
/// A table whose columns would be narrower than this is shown as one record after another.
const NARROWEST: usize = 8;

fn cells(line: &str) -> Vec<String> {
    let line = line.trim().replace("\\|", "\0");
    let line = line.strip_prefix('|').unwrap_or(&line);
    line.strip_suffix('|').unwrap_or(line).split('|').map(|cell| cell.trim().replace('\0', "|")).collect()
}

/// Whether a line is the one that parts a heading from the rows.
pub fn is_rule(line: &str) -> bool {
    line.contains('-') && line.chars().all(|c| "|-: ".contains(c))
}

/// `lines` each start with a bar. Without a rule under the first, they are no table.
pub fn render(lines: &[String], width: usize, theme: &Theme) -> Vec<Text> {
    let Some(rule) = lines.get(1).filter(|line| is_rule(line)) else {
        return lines.iter().flat_map(|line| inline::render(line, theme).rows(width, Fit::Words)).collect();
    };
    let row = |line: &String| cells(line).iter().map(|cell| inline::render(cell, theme)).collect::<Vec<_>>();
    let head: Vec<Text> = row(&lines[0]).into_iter().map(|cell| cell.over(theme.get("strong"))).collect();
    let body: Vec<Vec<Text>> = lines[2..].iter().map(row).collect();
    let count = body.iter().map(Vec::len).fold(head.len(), usize::max);
    let widest = |at| body.iter().chain([&head]).filter_map(|row: &Vec<Text>| row.get(at)).map(Text::width).max();
    let mut widths: Vec<usize> = (0..count).map(|at| widest(at).unwrap_or(0)).collect();
    let room = width.saturating_sub(GAP.len() * (count - 1));
    let fits = |most: &usize| widths.iter().map(|it| it.min(most)).sum::<usize>() <= room;
    let Some(most) = (NARROWEST..=room).rev().find(fits) else { return records(&head, &body, width) };
    widths.iter_mut().for_each(|width| *width = most.min(*width));

    let to_right: Vec<bool> = cells(rule).iter().map(|cell| cell.ends_with(':') && !cell.starts_with(':')).collect();
    let rules: Vec<String> = widths.iter().map(|width| "─".repeat(*width)).collect();
    let mut rows = lay_out(&head, &widths, &to_right);
    rows.push(Text::new(theme.get("border"), &rules.join(GAP)));
    rows.extend(body.iter().flat_map(|row| lay_out(row, &widths, &to_right)));
    rows
}

fn lay_out(cells: &[Text], widths: &[usize], to_right: &[bool]) -> Vec<Text> {
    let wrapped: Vec<Vec<Text>> = cells.iter().zip(widths).map(|(cell, width)| cell.rows(*width, Fit::Words)).collect();
    let row = |depth: usize| {
        let (mut row, mut start) = (Text::default(), 0);
        for (at, (cell, width)) in wrapped.iter().zip(widths).enumerate() {
            if let Some(words) = cell.get(depth) {
                let shift = if to_right.get(at) == Some(&true) { width.saturating_sub(words.width()) } else { 0 };
                let padding = " ".repeat((start + shift).saturating_sub(row.width()));
                row = row.then(&Text::plain(&padding)).then(words);
            }
            start += width + GAP.len();
        }
        row
    };
    (0..wrapped.iter().map(Vec::len).max().unwrap_or(0)).map(row).collect()
}

fn records(head: &[Text], body: &[Vec<Text>], width: usize) -> Vec<Text> {
    let mut rows = Vec::new();
    for record in body {
        for (at, cell) in record.iter().enumerate() {
            let name = head.get(at).cloned().unwrap_or_default();
            rows.extend(name.then(&Text::plain(": ")).then(cell).rows(width, Fit::Words));
        }
        rows.push(Text::default());
    }
    if body.is_empty() { head.iter().flat_map(|name| name.rows(width, Fit::Words)).collect() } else { rows }
}
