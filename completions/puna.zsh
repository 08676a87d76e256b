#compdef puna
# The program tells what may come next; src/cli/options/completion.h describes its answer.
local -a before=("${(@Q)words[2,CURRENT-1]}") lines offers
local result=1
if compset -P 1 '--*='; then
  before+=("${IPREFIX%=}")
fi
lines=("${(@f)$(${(Q)~words[1]} __complete "${before[@]}" "${(Q)PREFIX}" 2>/dev/null)}")
case $lines[1] in
  files) _files && result=0 ;;
  folders) _files -/ && result=0 ;;
esac
# _describe takes WORD:HELP.
offers=("${(@)${(@)lines[2,-1]//:/\\:}%$'\t'}")
offers=("${(@)offers/$'\t'/:}")
_describe puna offers && result=0
return result
