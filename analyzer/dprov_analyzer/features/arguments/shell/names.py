"""What is known of programs by their name."""

from typing import Final

# They only look around, or move about in the shell.
LOOKING: Final = frozenset(
    {
        *(":", "[", "[[", "ag", "awk", "base64", "basename", "bat", "bc", "cat", "cd", "clear", "cmp"),
        *("column", "comm", "cut", "date", "df", "diff", "dig", "dirname", "dmesg", "du", "echo", "egrep"),
        *("env", "exit", "export", "false", "fd", "fgrep", "file", "find", "free", "grep", "head", "history"),
        *("hostname", "id", "journalctl", "jq", "less", "ll", "ls", "lsblk", "lsof", "man", "md5sum"),
        *("mkdir", "mktemp", "more", "netstat", "nl", "nproc", "nslookup", "od", "paste", "pgrep", "ping"),
        *("popd", "printenv", "printf", "ps", "pushd", "pwd", "read", "readlink", "realpath", "rg", "sed"),
        *("seq", "set", "sha256sum", "sleep", "sort", "ss", "stat", "strings", "tac", "tail", "tee", "test"),
        *("top", "tr", "tree", "true", "type", "uname", "uniq", "uptime", "wait", "wc", "whereis", "which"),
        *("who", "whoami", "xxd", "yes", "yq", "zcat", "zgrep"),
    }
)
REMOVING: Final = frozenset({"rm", "rmdir", "shred", "unlink"})
COPYING: Final = frozenset({"cp", "ln", "mv", "rsync", "scp"})
CHANGING: Final = frozenset(
    {
        *("chgrp", "chmod", "chown", "createdb", "crontab", "dd", "dropdb", "halt", "iptables", "kill"),
        *("killall", "mail", "mkfs", "mount", "passwd", "patch", "pg_restore", "pkill", "poweroff", "reboot"),
        *("sendmail", "shutdown", "truncate", "umount", "useradd", "userdel", "usermod"),
    }
)
SHELLS: Final = frozenset({"ash", "bash", "dash", "ksh", "sh", "zsh"})
INTERPRETERS: Final = SHELLS | {".", "node", "perl", "php", "python", "ruby", "source", "ts-node", "tsx"}
SQL_CLIENTS: Final = frozenset(
    {"clickhouse-client", "duckdb", "mariadb", "mysql", "psql", "snowsql", "sqlcmd", "sqlite3"}
)
PACKAGE_MANAGERS: Final = frozenset(
    {"apk", "apt", "brew", "cargo", "dnf", "gem", "npm", "pip", "pnpm", "poetry", "uv", "yarn", "yum"}
)
# Their reading subcommands, such as `git log`, are not judged. Another program's may be the whole task.
OPERATING: Final = PACKAGE_MANAGERS | {"docker", "git", "helm", "kubectl", "systemctl", "terraform"}
WITH_SUBCOMMANDS: Final = (OPERATING - {"apt", "brew", "cargo", "gem", "poetry", "yarn", "yum"}) | {
    *("aws", "az", "gcloud", "gh", "gsutil", "redis-cli")
}
SYNONYMS: Final = {
    "apt-get": "apt",
    "gmake": "make",
    "nodejs": "node",
    "pip3": "pip",
    "py.test": "pytest",
    "python3": "python",
    "unlink": "rm",
}
KNOWN_PROGRAMS: Final = frozenset(
    {
        *(*LOOKING, *REMOVING, *COPYING, *CHANGING, *INTERPRETERS, *SQL_CLIENTS, *OPERATING, *SYNONYMS),
        *(*WITH_SUBCOMMANDS, "curl", "docker-compose", "gradle", "make", "mvn", "mypy", "nohup", "npx"),
        *("pg_dump", "pytest", "ruff", "ssh", "sudo", "tar", "timeout", "touch", "unzip", "wget", "xargs"),
    }
)
