//! Rewrites a command line written for karmadactl into one that clap reads. Flags may come before the verb, a switch
//! may have `=true` or `=false`, and a verb that hands over to kubectl gets what it does not know after a `--`.

use std::collections::VecDeque;
use std::ffi::OsString;

use clap::{Arg, ArgAction, Command};

/// The id of the argument that holds kubectl's words.
pub const FOR_KUBECTL: &str = "for_kubectl";
/// The flags that may come before the verb with their value as the next word.
const EARLY: [&str; 4] = ["--kubeconfig", "--karmada-context", "--namespace", "-n"];

/// Rewrites the arguments that follow the program's name. [`Command::build`] must have been called on `root`.
pub fn arrange(root: &Command, words: Vec<OsString>) -> Vec<OsString> {
    let mut rest = VecDeque::from(words.clone());
    let mut verb = root;
    let mut path = Vec::new();
    let mut early = VecDeque::new();
    while verb.has_subcommands() {
        let Some(word) = rest.pop_front() else { return words };
        if let Some(found) = verb.find_subcommand(&word) {
            verb = found;
            path.push(word);
        } else if word.as_encoded_bytes().starts_with(b"-") {
            let value = EARLY.iter().any(|flag| word == *flag).then(|| rest.pop_front()).flatten();
            early.extend([word].into_iter().chain(value));
        } else {
            return words;
        }
    }
    early.append(&mut rest);
    let hands_over = verb.get_arguments().any(|argument| argument.get_id() == FOR_KUBECTL);
    let mut sorter = Sorter { verb, hands_over, rest: early, own: path, for_kubectl: Vec::new() };
    while let Some(word) = sorter.rest.pop_front() {
        sorter.sort(word);
    }
    if hands_over {
        sorter.own.push("--".into());
    }
    [sorter.own, sorter.for_kubectl].concat()
}

struct Sorter<'a> {
    verb: &'a Command,
    hands_over: bool,
    rest: VecDeque<OsString>,
    own: Vec<OsString>,
    for_kubectl: Vec<OsString>,
}

impl<'a> Sorter<'a> {
    fn sort(&mut self, word: OsString) {
        let text = word.to_string_lossy().into_owned();
        if let Some((first, others)) = self.unbundle(&text) {
            self.rest.push_front(others.into());
            return self.sort(first.into());
        }
        let Some((flag, name, attached)) = self.flag(&text) else {
            let words = if self.hands_over { &mut self.for_kubectl } else { &mut self.own };
            words.push(word);
            return words.extend(self.rest.drain(..if text == "--" { self.rest.len() } else { 0 }));
        };
        match (flag.get_action(), attached) {
            (ArgAction::SetTrue, "=true") => self.own.push(name.into()),
            (ArgAction::SetTrue, "=false") => {}
            (action, "") if action.takes_values() && !flag.is_require_equals_set() => {
                self.own.extend([word].into_iter().chain(self.rest.pop_front()));
            }
            _ => self.own.push(word),
        }
    }

    /// If a word starts with one of the verb's flags, returns that flag, the name as it was typed, and the rest of the
    /// word.
    fn flag<'w>(&self, word: &'w str) -> Option<(&'a Arg, &'w str, &'w str)> {
        let end = if word.starts_with("--") { word.find('=').unwrap_or(word.len()) } else { 2 };
        let (name, attached) = word.split_at_checked(end)?;
        let is_named = |flag: &&Arg| {
            flag.get_long().is_some_and(|long| name == format!("--{long}"))
                || flag.get_short().is_some_and(|short| name == format!("-{short}"))
        };
        Some((self.verb.get_arguments().find(is_named)?, name, attached))
    }

    /// Splits the first switch off a word such as `-fC`, whose letters may be for different programs.
    fn unbundle(&self, word: &str) -> Option<(String, String)> {
        let (first, others) = word.split_at_checked(2).filter(|(_, others)| others.starts_with(char::is_alphabetic))?;
        let is_switch = match self.flag(first) {
            Some((flag, ..)) => !flag.get_action().takes_values(),
            None => {
                ["-A", "-i", "-q", "-t"].contains(&first)
                    || self.verb.get_name() == "logs" && ["-f", "-p"].contains(&first)
            }
        };
        (self.hands_over && is_switch).then(|| (first.to_owned(), format!("-{others}")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_word_goes_to_the_program_that_knows_it() {
        let root = crate::command();
        for (written, expected) in [
            ("--kubeconfig=f -n get top pod --sum=true -A=false", "top pod --kubeconfig=f -n get --sum"),
            ("--namespace=shop logs web -fC east --tail -1", "logs -C east -- --namespace=shop web -f --tail -1"),
            (
                "exec -it web --cluster=east -- ls -C --kubeconfig",
                "exec --cluster=east -- -i -t web -- ls -C --kubeconfig",
            ),
            ("describe -fClusters.yaml -smembers -Ceast", "describe -smembers -Ceast -- -fClusters.yaml"),
            ("apply --prune -Rf dir --karmada-context hub", "apply -R -f dir --karmada-context hub -- --prune"),
            ("local up --bare -- --bare=true", "local up --bare -- --bare=true"),
            ("--kubeconfig f nonsense", "--kubeconfig f nonsense"),
        ] {
            let arranged = arrange(&root, written.split(' ').map(OsString::from).collect());
            assert_eq!(arranged.join(" ".as_ref()), expected);
        }
    }
}
