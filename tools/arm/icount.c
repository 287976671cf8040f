/* A QEMU 10 plugin. Each getppid() in the guest prints how many instructions have run since the last. */
#include <stdint.h>
#include <stdio.h>

/* QEMU's packages ship no header for this interface. */
typedef uint64_t u64;
typedef struct { void *scoreboard; size_t offset; } counter;
typedef void (*on_syscall)(u64, unsigned, int64_t, u64, u64, u64, u64, u64, u64, u64, u64);
void *qemu_plugin_scoreboard_new(size_t);
u64 qemu_plugin_u64_sum(counter);
size_t qemu_plugin_tb_n_insns(void *);
void qemu_plugin_register_vcpu_tb_exec_inline_per_vcpu(void *, int, counter, u64);
void qemu_plugin_register_vcpu_tb_trans_cb(u64, void (*)(u64, void *));
void qemu_plugin_register_vcpu_syscall_cb(u64, on_syscall);

enum { INLINE_ADD = 0, AARCH64_GETPPID = 173 };
int qemu_plugin_version = 4;
static counter executed;
static u64 reported;

static void count_block(u64 plugin, void *block) {
    qemu_plugin_register_vcpu_tb_exec_inline_per_vcpu(block, INLINE_ADD, executed, qemu_plugin_tb_n_insns(block));
}

static void report(u64 plugin, unsigned cpu, int64_t call, u64 a, u64 b, u64 c, u64 d, u64 e, u64 f, u64 g, u64 h) {
    if (call != AARCH64_GETPPID) return;
    u64 total = qemu_plugin_u64_sum(executed);
    fprintf(stderr, "icount %lu\n", total - reported);
    reported = total;
}

int qemu_plugin_install(u64 plugin, void *info, int argc, char **argv) {
    executed.scoreboard = qemu_plugin_scoreboard_new(sizeof(u64));
    qemu_plugin_register_vcpu_tb_trans_cb(plugin, count_block);
    qemu_plugin_register_vcpu_syscall_cb(plugin, report);
    return 0;
}
