# shellcheck shell=sh
# Keeps candidate code away from the result. Nothing here knows what is being measured.
#
#   candidate COMMAND...   runs it as a child that is not told where the result goes, and ends all that it left
#                          running. Returns its exit status, and sets $elapsed_ms.
#   result JSON            writes the task's result, and exits.
#   machine_fault TEXT     blames the machine, so that the candidate is not failed. Call it only before `candidate`.
#   require PROGRAM        does that if the program is missing.

result() {
    # The candidate may have guessed the path, and left a link or a folder there.
    rm -rf "$OUT" && printf '%s\n' "$1" >"$OUT"
    exit
}

machine_fault() {
    echo "this machine cannot run the task: $1" >&2
    exit 75
}

require() {
    command -v "$1" >/dev/null || machine_fault "$1 is not installed"
}

candidate() {
    _started=$(_nanoseconds)
    _status=0
    (
        unset OUT CRUCIBLE_TASK REFERENCE_DIR
        # A limit that no file will reach marks every descendant, since a process cannot lift it.
        ulimit -f 1099511627776 2>/dev/null
        exec "$@"
    ) || _status=$?
    _microseconds=$((($(_nanoseconds) - _started) / 1000))
    # shellcheck disable=SC2034 # for the caller
    elapsed_ms=$(printf '%d.%03d' $((_microseconds / 1000)) $((_microseconds % 1000)))
    _end_descendants
    return "$_status"
}

_nanoseconds() {
    _now=$(date +%s%N)
    case $_now in
    *[!0-9]* | ??????????) # This `date` counts whole seconds; the uptime has hundredths.
        read -r _now _ </proc/uptime
        _now=$((${_now%.*} * 100 + 1${_now#*.} - 100))0000000
        ;;
    esac
    echo "$_now"
}

# Sets $_value to the first word after the label $3 in /proc/$1/$2. Fails if the process is gone.
_field() {
    while read -r _line; do
        case $_line in "$3"*)
            # shellcheck disable=SC2086 # split into words
            set -- ${_line#"$3"}
            _value=$1
            return 0
            ;;
        esac
    done 2>/dev/null <"/proc/$1/$2"
    return 1
}

# Sets $_children to the children of this shell, and of the process that adopts orphans however they detached.
_list_children() {
    _children=
    for _file in /proc/"$$"/task/*/children /proc/"$_reaper"/task/*/children; do
        _line=
        read -r _line 2>/dev/null <"$_file"
        _children="$_children $_line "
    done
}

# Ending an orphan orphans its own children, so this goes on until a look finds nothing alive and nothing new.
_end_descendants() {
    _previous=
    while _list_children && [ "$_children" != "$_previous" ]; do
        _previous=$_children
        for _pid in $_children; do
            case $_bystanders in *" $_pid "*) continue ;; esac
            if _field "$_pid" limits "Max file size" && [ "$_value" != unlimited ] && kill -s KILL "$_pid" 2>/dev/null; then
                { _field "$_pid" status State: && [ "$_value" = Z ] && _field "$_pid" status Threads: && [ "$_value" = 1 ]; } ||
                    _previous=
            fi
        done
    done
}

# Looked up now, so that the candidate cannot put its own earlier on the PATH.
hash date rm sleep || machine_fault "date, rm or sleep is missing"

_probe=$(sleep 60 >/dev/null 2>&1 & echo $!)
_field "$_probe" status PPid: && _reaper=$_value
kill "$_probe"
[ -r "/proc/${_reaper-}/task/${_reaper-}/children" ] || machine_fault "/proc does not list the children of a process"
_list_children
_bystanders=$_children
