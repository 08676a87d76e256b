# shellcheck shell=bash
# The program tells what may come next; src/cli/options/completion.h describes its answer.
_puna() {
  # shellcheck disable=SC2034 # bash-completion sets all four
  local cur prev words cword
  _init_completion -n := || return
  local before=("${words[@]:1:cword-1}") lines
  if [[ $cur == --*=* ]]; then
    before+=("${cur%%=*}")
    cur=${cur#*=}
  fi
  mapfile -t lines < <("${words[0]/#\~\//$HOME/}" __complete "${before[@]}" "$cur" 2>/dev/null)
  case ${lines[0]-} in
    files) _filedir ;;
    folders) _filedir -d ;;
  esac
  lines=("${lines[@]:1}")
  COMPREPLY+=("${lines[@]%%$'\t'*}")
  __ltrim_colon_completions "$cur"
}
complete -F _puna puna
