//! Properties that hold for any input, which the tests of the binary can only sample.

use rhagent_core::Reply;
use serde_json::{Value, json};

use crate::anthropic::Anthropic;
use crate::chat::Chat;
use crate::gemini::Gemini;
use crate::incoming::Incoming;
use crate::protocol::Protocol;
use crate::responses::Responses;

fn assemble(protocol: &dyn Protocol, events: &[Value]) -> Reply {
    let (mut decoder, mut incoming) = (protocol.decoder(), Incoming::new(&|_| {}));
    events.iter().for_each(|event| decoder.event(event, &mut incoming));
    decoder.finish(&mut incoming);
    incoming.into_reply()
}

#[test]
fn the_answer_after_think_tags_is_the_same_however_the_text_is_cut() {
    let cases = [
        (" \n<think>a < b 語</thin</think>\n\nIt is <think>.", "It is <think>."),
        ("<think></think>", ""),
        ("<thinker> 語", "<thinker> 語"),
        ("[THINK]Hm.[/THINK][1]", "[1]"),
        ("<thi", "<thi"),
    ];
    for (text, answer) in cases {
        for size in 1..12 {
            let delta = |piece| json!({ "choices": [{ "delta": { "content": String::from_iter(piece) } }] });
            let letters: Vec<char> = text.chars().collect();
            assert_eq!(assemble(&Chat, &letters.chunks(size).map(delta).collect::<Vec<_>>()).text, answer);
        }
    }
}

#[test]
fn calls_are_the_same_however_their_fragments_are_cut_and_indexed() {
    for seed in 0..500 {
        let mut random = fastrand::Rng::with_seed(seed);
        let wanted: Vec<Value> = (0..random.usize(1..5)).map(|n| json!({ "path": format!("語 \"{n}\"") })).collect();
        let style = random.usize(..3);
        let mut fragments = Vec::new();
        for (n, args) in wanted.iter().enumerate() {
            let index = [json!(n), json!(0), Value::Null][style].clone();
            fragments.push(json!({ "index": index, "id": format!("c{n}"), "function": { "name": "read" } }));
            for piece in args.to_string().chars().collect::<Vec<_>>().chunks(random.usize(1..9)) {
                fragments.push(json!({ "index": index, "function": { "arguments": String::from_iter(piece) } }));
            }
        }
        let events: Vec<Value> =
            fragments.iter().map(|it| json!({ "choices": [{ "delta": { "tool_calls": [it] } }] })).collect();
        let calls = assemble(&Chat, &events).calls;
        assert_eq!(calls.into_iter().map(|call| Value::Object(call.args)).collect::<Vec<_>>(), wanted, "seed {seed}");
    }
}

fn junk(random: &mut fastrand::Rng, depth: u32) -> Value {
    const WORDS: &str = "type index delta choices tool_calls function arguments id item output response parts text \
        content content_block content_block_start content_block_delta tool_use thinking candidates functionCall \
        response.output_item.done response.completed function_call reasoning_details usage message signature_delta";
    let words: Vec<&str> = WORDS.split_whitespace().collect();
    match random.u32(..if depth == 0 { 3 } else { 8 }) {
        0 => random.u64(..3).wrapping_sub(1).into(),
        1 => Value::Null,
        2 => words[random.usize(..words.len())].into(),
        3 => (0..2).map(|_| junk(random, depth - 1)).collect(),
        _ => (0..6).map(|_| (words[random.usize(..words.len())], junk(random, depth - 1))).collect(),
    }
}

#[test]
fn whatever_a_server_sends_the_reply_can_be_stored_and_read_back() {
    for seed in 0..300 {
        let mut random = fastrand::Rng::with_seed(seed);
        let events: Vec<Value> = (0..20).map(|_| junk(&mut random, 3)).collect();
        for protocol in [&Chat as &dyn Protocol, &Responses, &Anthropic, &Gemini] {
            let reply = assemble(protocol, &events);
            assert_eq!(serde_json::from_value::<Reply>(json!(reply)).unwrap(), reply, "seed {seed}");
        }
    }
}
