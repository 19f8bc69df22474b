//! Logs every event to a file for each day, in the home's logs/.

fn on_event(event) {
    append_text(`${home()}/logs/${event.time.sub_string(0, 10)}.jsonl`, to_json(event) + "\n");
}
