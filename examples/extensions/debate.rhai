//! /debate QUESTION has two agents message each other while you go on. Their conclusion wakes yours.

/// Have a proposer and a critic settle a question: /debate QUESTION
fn cmd_debate(repl, question) {
    if question == "" { throw "write /debate and a question"; }
    background("debate", || {
        let proposer = speaker("proposer", "Propose an answer, and improve it when a critic objects. Be brief.");
        let critic = speaker("critic", "Find the worst flaw in a proposal. If none is left, say only AGREED.");
        let proposal = reply_of(proposer, question);
        for round in 0..4 {
            let objection = reply_of(critic, `The question: ${question}${"\n"}The proposal: ${proposal}`);
            if objection.starts_with("AGREED") { return wake(`Two agents agree about "${question}": ${proposal}`); }
            proposal = reply_of(proposer, "The critic says: " + objection);
        }
        wake(`Two agents could not agree about "${question}". The last proposal: ${proposal}`);
    });
    "They have begun. /ps stop debate ends it."
}

private fn speaker(name, prompt) { agent(#{ name: name, prompt: prompt, tools: "read-only" }).chat() }

private fn reply_of(chat, message) {
    let result = chat.send(message).wait();
    if result.status != "ok" { throw result.error; }
    log(`${chat.agent}: ${result.text.shorten(200)}`);
    result.text
}
