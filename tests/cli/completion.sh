#!/bin/bash
# Tab completes commands, options, values and traces, in real shells on a terminal.
# needs: tmux zsh bash-completion
source "$TESTS/terminal_lib.sh"

generated=$(dirname "$REPRISE")/packaging
export HOME=$PWD HISTFILE=/dev/null PATH=${REPRISE%/*}:$PATH
expect_status 0 "$REPRISE" record true
pid=$("$REPRISE" ps --json | jq '.[0].pid')
mkdir folder-one
touch file-one

# Usage: completes TYPED RESULT
# The marker shows when the shell has dealt with the tab.
completes() {
    terminal send-keys C-u C-l
    terminal send-keys -l -- "reprise $1"
    terminal send-keys Tab
    terminal send-keys -l '@'
    see "^> reprise $2 ?@"
}

try_shell() {
    terminal new-session -d -x 100 -y 60 "$@"
    see '^>'
    completes 'rec' 'record'
    completes '--vers' '--version'
    completes 'help time' 'help timeline'
    completes 'record --cou' 'record --counter=?'
    completes 'record --counter so' 'record --counter soft'
    completes 'record --counter=st' 'record --counter=step'
    completes 'record -o f' 'record -o folder-one/'
    completes 'record --counter soft sha512s' 'record --counter soft sha512sum'
    completes 'record -- cat fi' 'record -- cat file-one'
    completes 'record -n ls --recu' 'record -n ls --recursive'
    completes 'timeline -o fi' 'timeline -o file-one'
    completes 'timeline -o x tr' 'timeline -o x true-0'
    completes 'rm true-0 fo' 'rm true-0 folder-one/'
    completes 'output -p ' "output -p $pid"
    terminal kill-server
}

trap 'terminal kill-server 2>/dev/null || true' EXIT
printf '%s\n' 'PS1="> "' 'source /usr/share/bash-completion/bash_completion' \
    "source '$generated/reprise.bash'" >bashrc
try_shell bash --rcfile bashrc
printf '%s\n' 'PS1="> "' 'bindkey -e' "fpath+=('$generated')" 'autoload compinit' 'compinit -u -D' \
    >.zshrc
TERMINAL=zsh try_shell zsh -d

# Without the bash-completion package too, every option is offered.
# shellcheck disable=SC1091 # It is generated.
source "$generated/reprise.bash"
for command in $(command_names); do
    COMP_WORDS=(reprise "$command" --) COMP_CWORD=2
    _reprise
    expect_equal "$(option_names "$command" | paste -sd " ")" "${COMPREPLY[*]}"
done
COMP_WORDS=(reprise record sha512s) COMP_CWORD=2
_reprise || true
expect_equal sha512sum "${COMPREPLY[0]}"
