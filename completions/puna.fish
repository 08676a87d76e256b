# The program tells what may come next; src/cli/options/completion.h describes its answer.
function __puna_offers
    set -l before (commandline --current-process --tokenize --cut-at-cursor)
    set -l partial (commandline --current-token --cut-at-cursor)
    set -l option
    if string match --quiet -- '--*=*' "$partial"
        set -l parts (string split --max 1 -- = $partial)
        set --append before $parts[1]
        set option $parts[1]=
        set partial $parts[2]
    end
    set -l program (string replace --regex -- '^~/' $HOME/ $before[1])
    set -l lines ($program __complete $before[2..] "$partial" 2>/dev/null)
    set -l offers $lines[2..]
    switch "$lines[1]"
        case files
            set --append offers (__fish_complete_path "$partial")
        case folders
            set --append offers (__fish_complete_directories "$partial")
    end
    string join -- \n "$option"$offers
end

complete --command puna --no-files --arguments '(__puna_offers)'
