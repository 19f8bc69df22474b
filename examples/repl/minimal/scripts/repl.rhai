//! A wholly different REPL: two agents answer each question side by side, and a third gives the verdict.

fn init(repl) {
    repl.round = 1;
    show(paint("The debating chamber. Ctrl+D leaves.", "heading"));
}

fn prompt(repl) { paint(`motion ${repl.round}> `, "accent") }

fn on_line(repl, line) {
    if line == "" { return; }
    let sides = ["for", "against"];
    let speakers = sides.map(|side| agent(#{ name: side, prompt: `Argue ${side} the motion.`, tools: "read-only" }));
    let jobs = speakers.map(|speaker| speaker.start(line));
    let speeches = "";
    for (speech, at) in wait_all(jobs) {
        if speech.status != "ok" { throw speech.error; }
        show(speech.text, #{ lead: paint(`${sides[at]}: `, "bold second") });
        speeches += `${sides[at]}: ${speech.text}` + "\n\n";
    }
    let judge = agent(#{ prompt: "Judge this debate in one paragraph.", tools: [] }).chat();
    for event in judge.send(line + "\n\n" + speeches) {
        if event.type == "text" { stream(event.text); }
    }
    repl.round += 1;
}
