# shellcheck shell=bash
# Completion of hpcsync and hpcstage for bash. The programs know the words: see src/cli/complete.c.

_hpcstage_complete() {
    local line=${COMP_LINE:0:COMP_POINT} words kind suffixes name
    # bash splits words at ':' and '=', so split the line again, at unescaped spaces only.
    # shellcheck disable=SC2162
    read -a words <<<"$line"
    [[ $line != *[!\\]" " ]] || words+=("")
    local typed=${words[${#words[@]} - 1]}
    words=("${words[@]/#"~/"/$HOME/}")

    COMPREPLY=()
    {
        read -r kind suffixes
        while IFS=$'\t' read -r name _; do
            COMPREPLY+=("$name")
        done
    } < <("${words[0]}" --complete "${words[@]:1}" 2>/dev/null)

    while IFS= read -r name; do
        [[ -z $suffixes || -d ${name/#"~/"/$HOME/} || " $suffixes " == *" ${name##*.} "* ]] || continue
        COMPREPLY+=("$name")
        compopt -o filenames 2>/dev/null
    done < <(case $kind in
        commands) compgen -c -- "$typed" ;;
        folders) compgen -d -- "$typed" ;;
        files) compgen -f -- "$typed" ;;
        esac)

    [[ ${#COMPREPLY[@]} != 1 || ${COMPREPLY[0]} != *: ]] || compopt -o nospace 2>/dev/null
    # Only the text after the last colon is replaced.
    if [[ $typed == *:* && $COMP_WORDBREAKS == *:* ]]; then
        COMPREPLY=("${COMPREPLY[@]#"${typed%:*}:"}")
    fi
}

complete -F _hpcstage_complete hpcsync hpcstage
