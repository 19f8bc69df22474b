// Finds the options and operands among a command's words.

private fn first_operand(words) {
    let with_values = options_with_values(name_of(words[0]));
    let index = 1;
    while index < words.len() && words[index].starts_with("-") {
        index += if words[index] in with_values { 2 } else { 1 };
    }
    index
}

// The arguments that are neither options nor their values.
private fn operands(words) {
    let with_values = options_with_values(name_of(words[0]));
    let found = [];
    let is_value = false;
    for word in words.extract(1) {
        if !is_value && !word.starts_with("-") { found.push(word); }
        is_value = !is_value && word in with_values;
    }
    found
}

// An option's value, attached or in the next word, in an array that is empty if there is none.
private fn value_of(words, option) {
    for (word, index) in words {
        if word == option { return words.extract(index + 1, 1); }
        if word.starts_with(option) { return [word.sub_string(option.len())]; }
    }
    []
}

private fn has_option(words, option) {
    for word in words {
        if word.starts_with(option) { return true; }
    }
    false
}

// Whether a one-letter option is given, alone or among others as in `-xzf`.
private fn has_flag(words, letter) {
    for word in words {
        if word.starts_with("-") && !word.starts_with("--") && letter in word && "/" !in word { return true; }
    }
    false
}

private fn joined(words) {
    let text = "";
    for (word, index) in words { text += if index == 0 { word } else { " " + word }; }
    text
}
