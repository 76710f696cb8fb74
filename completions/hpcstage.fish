# Completion of hpcsync and hpcstage for fish. The programs know the words: see src/cli/complete.c.

function __hpcstage_complete
    set -l words (commandline -opc | string replace -r '^~/' $HOME/)
    set -l typed (commandline -ct)
    set -l answer ($words[1] --complete $words[2..] "$typed" 2>/dev/null)
    set -l kind (string split ' ' -- "$answer[1]")
    string join \n -- $answer[2..]
    switch $kind[1]
        case commands
            __fish_complete_command
        case folders
            __fish_complete_directories "$typed" ''
        case files
            set -l keep .
            set -q kind[2]; and set keep '(?:/|\.(?:'(string join '|' $kind[2..])'))(?:\t.*)?$'
            __fish_complete_path "$typed" | string match -er -- $keep | string match -r '^[^\t]*'
    end
end

for program in hpcsync hpcstage
    complete --erase -c $program
    complete -c $program -f -a '(__hpcstage_complete)'
end
