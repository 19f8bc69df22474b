#!/usr/bin/env rhagent
//! Reviews every file. Run again, it pays only for the reviews that read something which has changed.
//!
//!     rhagent script run --journal review.jsonl --refresh incremental-review.rhai 'src/**/*.py'

import "std/flow" as flow;

let files = glob(args().get(0) ?? "src/**");
let reviews = flow::parallel(files, 8, |file| agent("explore").start(`Read ${file}, and name its worst bug in one line.`));
for (review, at) in reviews { print(`${files[at]}: ${review.error ?? review.text}`); }
if reviews.some(|review| review.status != "ok") { exit(1); }
