# Records each line of a shell script as a step, as observer.py does for Python. Bash reads this
# file before the script. Nothing is recorded for the shells that the script starts.
unset BASH_ENV
exec 200>&1 201>&2
export BISECTRIX_RECORDS=/proc/$$/fd/200
_bisectrix_line=0 _bisectrix_room=2000

_bisectrix_begin() {
    if [[ $1 != "$_bisectrix_line" && $_bisectrix_room -gt 0 ]]; then
        _bisectrix_piped "$3"
        _bisectrix_line=$1 _bisectrix_room=$((_bisectrix_room - 1))
        printf '\0\036bisectrix:command:%s\0' "${2:0:200}" >&200
        printf '\0\036bisectrix:next:0\0' >&201
    fi
}

_bisectrix_failed() {
    if [[ $_bisectrix_room -gt 0 ]]; then printf '\0\036bisectrix:exit_code:%s\0' "$1" >&200; fi
}

# A pipeline's exit code is its last command's, which would hide a crash or a kill before it.
_bisectrix_piped() {
    local code
    for code in 132 134 135 136 137 139; do
        if [[ " $1" == *" $code "* ]]; then _bisectrix_failed "$code"; fi
    done
}

# In a subshell, so that the DEBUG trap does not take it for a line of the script.
trap '(_bisectrix_piped "${PIPESTATUS[*]}") 2>/dev/null' EXIT
# "$_" comes last so that it keeps its value, and the redirection keeps `set -x` quiet.
trap '{ _bisectrix_failed "$?" "$_"; } 2>/dev/null' ERR
trap '{ _bisectrix_begin "$LINENO" "$BASH_COMMAND" "${PIPESTATUS[*]}" "$_"; } 2>/dev/null' DEBUG
