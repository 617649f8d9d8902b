; Runs a program's steps with no Python between them. `runtime/launcher.py` documents `%State`.
;
; The leader splits each step into a few parts per thread and publishes it under a new generation,
; whose low four bits say how many. A thread takes its own parts first, then any that nobody has
; taken. So a helper that is late, or never comes, delays nothing.

; kernel, first slot, work items, next step, next step if the status is not 0, parts per thread
%Step = type { ptr, i64, i64, i64, i64, i64 }
%Line = type { i64, i64, [6 x i64] }
%State = type { ptr, i64, ptr, i64, ptr, i64, ptr, i64, %Line, %Line, [0 x %Line] }

declare i32 @sched_yield()
declare i32 @clock_gettime(i32, ptr)
declare { i64, i1 } @llvm.sadd.with.overflow.i64(i64, i64)
declare { i64, i1 } @llvm.smul.with.overflow.i64(i64, i64)
declare void @llvm.memcpy.p0.p0.i64(ptr, ptr, i64, i1)

define i32 @ge_copy(ptr %table, i64 %begin, i64 %end, ptr %scratch) nounwind {
  %source = load ptr, ptr %table
  %target.slot = getelementptr ptr, ptr %table, i64 1
  %target = load ptr, ptr %target.slot
  %from = getelementptr i8, ptr %source, i64 %begin
  %to = getelementptr i8, ptr %target, i64 %begin
  %size = sub i64 %end, %begin
  call void @llvm.memcpy.p0.p0.i64(ptr %to, ptr %from, i64 %size, i1 false)
  ret i32 0
}

define i32 @ge_is_false(ptr %table, i64 %begin, i64 %end, ptr %scratch) nounwind {
  %flag = load ptr, ptr %table
  %value = load i8, ptr %flag
  %is_false = icmp eq i8 %value, 0
  %status = zext i1 %is_false to i32
  ret i32 %status
}

; Waits briefly. Now and then it yields, in case the thread waited for needs this very core.
define internal void @relax(i64 %spins) nounwind {
  %phase = and i64 %spins, 255
  %is_due = icmp eq i64 %phase, 255
  br i1 %is_due, label %yield, label %pause
yield:
  call i32 @sched_yield()
  ret void
pause:
  call void $PAUSE
  ret void
}

define internal i64 @now(ptr %state) nounwind {
  %time = alloca [2 x i64]
  %clock.at = getelementptr %State, ptr %state, i32 0, i32 7
  %clock = load i64, ptr %clock.at
  %id = trunc i64 %clock to i32
  call i32 @clock_gettime(i32 %id, ptr %time)
  %seconds = load i64, ptr %time
  %rest.at = getelementptr i64, ptr %time, i64 1
  %rest = load i64, ptr %rest.at
  %whole = mul i64 %seconds, 1000000000
  %total = add i64 %whole, %rest
  ret i64 %total
}

define internal void @run_range(ptr %state, ptr %step, i64 %begin, i64 %end, i64 %thread) nounwind {
  %is_empty = icmp sge i64 %begin, %end
  br i1 %is_empty, label %return, label %run
run:
  %kernel = load ptr, ptr %step
  %first.at = getelementptr %Step, ptr %step, i32 0, i32 1
  %first = load i64, ptr %first.at
  %table.at = getelementptr %State, ptr %state, i32 0, i32 2
  %table = load ptr, ptr %table.at
  %slots = getelementptr ptr, ptr %table, i64 %first
  %scratch.at = getelementptr %State, ptr %state, i32 0, i32 4
  %scratch = load ptr, ptr %scratch.at
  %stride.at = getelementptr %State, ptr %state, i32 0, i32 5
  %stride = load i64, ptr %stride.at
  %offset = mul i64 %stride, %thread
  %own = getelementptr i8, ptr %scratch, i64 %offset
  %code = call i32 %kernel(ptr %slots, i64 %begin, i64 %end, ptr %own)
  %is_fine = icmp eq i32 %code, 0
  br i1 %is_fine, label %return, label %report
report:
  %status = zext i32 %code to i64
  %status.at = getelementptr %State, ptr %state, i32 0, i32 9, i32 1
  atomicrmw max ptr %status.at, i64 %status monotonic
  br label %return
return:
  ret void
}

; Runs every part of this generation's step that is still free.
define internal void @take_parts(ptr %state, i64 %generation, i64 %thread) nounwind {
entry:
  %threads.at = getelementptr %State, ptr %state, i32 0, i32 3
  %threads = load i64, ptr %threads.at
  %each = and i64 %generation, 15
  %parts = mul i64 %threads, %each
  %own = mul i64 %thread, %each
  br label %try
try:
  %turn = phi i64 [0, %entry], [%turn.next, %advance]
  %around = add i64 %own, %turn
  %part = urem i64 %around, %parts
  %claim = getelementptr %State, ptr %state, i32 0, i32 10, i64 %part
  %glimpse = load atomic i64, ptr %claim monotonic, align 8
  %looks_free = icmp slt i64 %glimpse, %generation
  br i1 %looks_free, label %take, label %advance
take:
  %before = atomicrmw max ptr %claim, i64 %generation acq_rel
  %is_ours = icmp slt i64 %before, %generation
  br i1 %is_ours, label %run, label %advance
run:
  %step.at = getelementptr %State, ptr %state, i32 0, i32 8, i32 1
  %step = load ptr, ptr %step.at
  %items.at = getelementptr %Step, ptr %step, i32 0, i32 2
  %items = load i64, ptr %items.at
  %low = mul i64 %items, %part
  %high = add i64 %low, %items
  %begin = udiv i64 %low, %parts
  %end = udiv i64 %high, %parts
  call void @run_range(ptr %state, ptr %step, i64 %begin, i64 %end, i64 %thread)
  %done.at = getelementptr %State, ptr %state, i32 0, i32 9
  atomicrmw add ptr %done.at, i64 1 release
  br label %advance
advance:
  %turn.next = add i64 %turn, 1
  %again = icmp slt i64 %turn.next, %parts
  br i1 %again, label %try, label %return
return:
  ret void
}

define internal void @run_step(ptr %state, ptr %step) nounwind {
  %threads.at = getelementptr %State, ptr %state, i32 0, i32 3
  %threads = load i64, ptr %threads.at
  %items.at = getelementptr %Step, ptr %step, i32 0, i32 2
  %items = load i64, ptr %items.at
  %has_company = icmp sgt i64 %threads, 1
  %has_parts = icmp sgt i64 %items, 1
  %is_shared = and i1 %has_company, %has_parts
  br i1 %is_shared, label %share, label %alone
alone:
  call void @run_range(ptr %state, ptr %step, i64 0, i64 %items, i64 0)
  ret void
share:
  %generation.at = getelementptr %State, ptr %state, i32 0, i32 8
  %step.at = getelementptr %State, ptr %state, i32 0, i32 8, i32 1
  %done.at = getelementptr %State, ptr %state, i32 0, i32 9
  %last = load atomic i64, ptr %generation.at monotonic, align 8
  %each.at = getelementptr %Step, ptr %step, i32 0, i32 5
  %each = load i64, ptr %each.at
  %parts = mul i64 %threads, %each
  %filled = or i64 %last, 15
  %fresh = add i64 %filled, 1
  %generation = or i64 %fresh, %each
  store ptr %step, ptr %step.at
  store atomic i64 0, ptr %done.at monotonic, align 8
  store atomic i64 %generation, ptr %generation.at release, align 8
  call void @take_parts(ptr %state, i64 %generation, i64 0)
  br label %check
check:
  %spins = phi i64 [0, %share], [%spins.next, %wait]
  %done = load atomic i64, ptr %done.at acquire, align 8
  %is_done = icmp eq i64 %done, %parts
  br i1 %is_done, label %return, label %wait
wait:
  call void @relax(i64 %spins)
  %spins.next = add i64 %spins, 1
  br label %check
return:
  ret void
}

; Runs the steps from %start; a loop is left after %patience nanoseconds, to be entered again.
; Returns the step that is next, or the one that failed.
define i64 @ge_lead(ptr %state, i64 %start, i64 %patience) nounwind {
entry:
  %entered = call i64 @now(ptr %state)
  %deadline = add i64 %entered, %patience
  %steps = load ptr, ptr %state
  %count.at = getelementptr %State, ptr %state, i32 0, i32 1
  %count = load i64, ptr %count.at
  %times.at = getelementptr %State, ptr %state, i32 0, i32 6
  %times = load ptr, ptr %times.at
  %is_timed = icmp ne ptr %times, null
  %status.at = getelementptr %State, ptr %state, i32 0, i32 9, i32 1
  br label %test
test:
  %index = phi i64 [%start, %entry], [%next, %advance], [%next, %repeat]
  %goes_on = icmp slt i64 %index, %count
  %step = getelementptr %Step, ptr %steps, i64 %index
  br i1 %goes_on, label %choose, label %return
choose:
  br i1 %is_timed, label %timed, label %plain
plain:
  call void @run_step(ptr %state, ptr %step)
  br label %follow
timed:
  %began = call i64 @now(ptr %state)
  call void @run_step(ptr %state, ptr %step)
  %ended = call i64 @now(ptr %state)
  %took = sub i64 %ended, %began
  %time.at = getelementptr i64, ptr %times, i64 %index
  atomicrmw add ptr %time.at, i64 %took monotonic
  br label %follow
follow:
  %status = load atomic i64, ptr %status.at monotonic, align 8
  %is_zero = icmp eq i64 %status, 0
  %usual.at = getelementptr %Step, ptr %step, i32 0, i32 3
  %other.at = getelementptr %Step, ptr %step, i32 0, i32 4
  %next.at = select i1 %is_zero, ptr %usual.at, ptr %other.at
  %next = load i64, ptr %next.at
  %has_failed = icmp slt i64 %next, 0
  br i1 %has_failed, label %return, label %advance
advance:
  store atomic i64 0, ptr %status.at monotonic, align 8
  %is_forward = icmp sgt i64 %next, %index
  br i1 %is_forward, label %test, label %repeat
repeat:
  %time = call i64 @now(ptr %state)
  %has_time = icmp slt i64 %time, %deadline
  br i1 %has_time, label %test, label %pause
pause:
  ret i64 %next
return:
  ret i64 %index
}

; Helps with each step that the leader publishes, until the generation turns negative.
define void @ge_help(ptr %state, i64 %thread) nounwind {
entry:
  %generation.at = getelementptr %State, ptr %state, i32 0, i32 8
  br label %look
look:
  %seen = phi i64 [0, %entry], [%generation, %work], [%seen, %wait]
  %spins = phi i64 [0, %entry], [0, %work], [%spins.next, %wait]
  %generation = load atomic i64, ptr %generation.at acquire, align 8
  %is_over = icmp slt i64 %generation, 0
  br i1 %is_over, label %return, label %compare
compare:
  %is_new = icmp ne i64 %generation, %seen
  br i1 %is_new, label %work, label %wait
work:
  call void @take_parts(ptr %state, i64 %generation, i64 %thread)
  br label %look
wait:
  call void @relax(i64 %spins)
  %spins.next = add i64 %spins, 1
  br label %look
return:
  ret void
}

; Runs a routine on the words. `runtime/calculator.py` documents the operations and the result.
define i64 @ge_calculate(ptr %words, ptr %routine, ptr %argument) nounwind "no-jump-tables"="true" {
entry:
  store ptr %argument, ptr %words
  br label %fetch
fetch:
  %at = phi ptr [%routine, %entry], [%next, %write], [%next, %check]
  %next = getelementptr i64, ptr %at, i64 4
  %instruction = load <4 x i64>, ptr %at, align 8
  %operation = extractelement <4 x i64> %instruction, i32 0
  %target = extractelement <4 x i64> %instruction, i32 1
  %first = extractelement <4 x i64> %instruction, i32 2
  %second = extractelement <4 x i64> %instruction, i32 3
  %a.at = getelementptr i64, ptr %words, i64 %first
  %a = load i64, ptr %a.at
  %b.at = getelementptr i64, ptr %words, i64 %second
  %b = load i64, ptr %b.at
  %is_less = icmp slt i64 %a, %b
  %is_equal = icmp eq i64 %a, %b
  switch i64 %operation, label %check [
    i64 0, label %add  i64 1, label %multiply  i64 2, label %choose  i64 3, label %minimum
    i64 4, label %maximum  i64 5, label %equal  i64 6, label %and  i64 7, label %load
  ]
add:
  %sum = call { i64, i1 } @llvm.sadd.with.overflow.i64(i64 %a, i64 %b)
  br label %checked
multiply:
  %product = call { i64, i1 } @llvm.smul.with.overflow.i64(i64 %a, i64 %b)
  br label %checked
checked:
  %pair = phi { i64, i1 } [%sum, %add], [%product, %multiply]
  %exact = extractvalue { i64, i1 } %pair, 0
  %overflows = extractvalue { i64, i1 } %pair, 1
  br i1 %overflows, label %overflow, label %write
choose:
  ; The processor would trap on the lowest number over -1, which is a product that overflows.
  %negates = icmp eq i64 %b, -1
  br i1 %negates, label %multiply, label %divide
divide:
  %is_zero = icmp eq i64 %b, 0
  %divisor = select i1 %is_zero, i64 1, i64 %b
  %truncated = sdiv i64 %a, %divisor
  %rest = srem i64 %a, %divisor
  %signs = xor i64 %rest, %divisor
  %is_negative = icmp slt i64 %signs, 0
  %is_inexact = icmp ne i64 %rest, 0
  %is_above = and i1 %is_negative, %is_inexact
  %correction = sext i1 %is_above to i64
  %quotient = add i64 %truncated, %correction
  br label %write
minimum:
  %least = select i1 %is_less, i64 %a, i64 %b
  br label %write
maximum:
  %greatest = select i1 %is_less, i64 %b, i64 %a
  br label %write
equal:
  %flag = zext i1 %is_equal to i64
  br label %write
and:
  %bits = and i64 %a, %b
  br label %write
load:
  %address = add i64 %a, %b
  %place = inttoptr i64 %address to ptr
  %loaded = load i64, ptr %place, align 1
  br label %write
write:
  %value = phi i64 [%exact, %checked], [%quotient, %divide], [%least, %minimum],
    [%greatest, %maximum], [%flag, %equal], [%bits, %and], [%loaded, %load]
  %target.at = getelementptr i64, ptr %words, i64 %target
  store i64 %value, ptr %target.at
  br label %fetch
check:
  br i1 %is_equal, label %fetch, label %return
return:
  ret i64 %target
overflow:
  ret i64 -1
}
