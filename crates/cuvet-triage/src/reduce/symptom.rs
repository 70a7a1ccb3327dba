//! A line that a miscompiled program prints wrongly.

use std::fmt::Write;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Symptom {
    /// From 0.
    line: usize,
    expected: String,
    actual: String,
}

impl Symptom {
    /// Lines in which two right runs differ, such as times, show nothing.
    pub(super) fn all(right: [&str; 2], wrong: &str) -> Vec<Self> {
        let lines = right[0].lines().zip(right[1].lines()).zip(wrong.lines().chain([""])).enumerate();
        let differing = lines.filter(|(_, ((first, second), actual))| first == second && first != actual);
        differing
            .map(|(line, ((expected, _), actual))| Self { line, expected: expected.into(), actual: actual.into() })
            .collect()
    }

    /// Wherever in the output the line has moved.
    pub(super) fn has_values_of(&self, other: &Self) -> bool {
        (&self.expected, &self.actual) == (&other.expected, &other.actual)
    }

    pub(super) fn is_in(&self, printed: &str) -> bool {
        printed.lines().chain([""]).any(|line| line == self.actual)
    }

    /// Code to go after the program's own, which takes its output and prints this line as expected and actual.
    pub(super) fn harness(&self) -> String {
        let mut literal = String::new();
        for byte in self.expected.bytes() {
            match byte {
                b' '..=b'~' if !b"\"\\?".contains(&byte) => literal.push(byte.into()),
                _ => _ = write!(literal, "\\{byte:03o}"),
            }
        }
        HARNESS.replace("NUMBER", &(self.line + 1).to_string()).replace("EXPECTED", &literal)
    }
}

const HARNESS: &str = r#"
#include <stdio.h>
#include <string.h>
#include <unistd.h>

// Holds line NUMBER of the program's output against what a right build prints.
static struct ExpectedOutput {
  FILE *printed = tmpfile();
  int real = dup(1);
  ExpectedOutput() { dup2(fileno(printed), 1); }
  ~ExpectedOutput() {
    const char *expected = "EXPECTED";
    char *actual = nullptr;
    size_t size = 0;
    fflush(stdout);
    rewind(printed);
    bool is_there = true;
    for (int line = 0; line < NUMBER; line++) is_there = getline(&actual, &size, printed) > 0;
    if (is_there) actual[strcspn(actual, "\r\n")] = 0;
    bool wrong = !is_there || strcmp(actual, expected) != 0;
    dprintf(real, "expected: %s\nactual:   %s\n%s\n", expected, is_there ? actual : "", wrong ? "wrong" : "right");
    if (wrong) _exit(1);
  }
} expected_output;
"#;

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_line_that_right_runs_agree_on_is_a_symptom() {
        let found = Symptom::all(["3 ms\nsame\n\"7\"\n", "4 ms\nsame\n\"7\"\n"], "5 ms\nsame\n8\n");
        assert_eq!(found, [Symptom { line: 2, expected: "\"7\"".into(), actual: "8".into() }]);
        assert!(found[0].harness().contains(r#"expected = "\0427\042";"#));
    }
}
