# Each case runs on a real Slurm and on jsim, which must print the same. tests/support/slurm_sides.py has the functions.
# Cases run side by side, so each looks only at its own jobs; but `sinfo` runs alone, before them.
# `quietly` is for errors whose words are ours.

## squeue: the default and long forms
run=$(job -J long-name-here -n2 -t 10 --wrap 'sleep 100'); reaches $run RUNNING
held=$(job -H -a 1-3,7%2 --wrap true); later=$(job -p short --begin=now+1hour --wrap true)
after=$(job -d afterok:$run --wrap true)
await "squeue -h -j $after -o %r | grep Dependency"; await "squeue -h -j $later -o %r | grep BeginTime"
all=$run,$held,$later,$after
squeue -j $all; squeue -l --jobs=$all; squeue -h -r -j $held -o %i | sort
squeue --job $all --noheader --format='%i %t' --sort=-j,i; squeue -j $all -t pd -p short -h; squeue -j $all --me -t R,CG
squeue --start -j $later; squeue -M all -j $run -o %j
scancel $after $run $held $later

## squeue: fields
run=$(job -J fields -n2 -c3 --mem=1536M -t 1-2 --comment='a b' -A root -o out --wrap 'sleep 100'); reaches $run RUNNING
held=$(job -H --nice=5 --no-requeue --mem=2G -a 0-90:10 -d afterany:$run --wrap true)
squeue -j $run,$held -S i -o '%i|%F|%K|%j|%t|%T|%r|%R|%l|%e|%S|%V|%m|%C|%c|%D|%N|%B|%E|%k|%q|%w|%u|%U|%g|%G|%Z|%y|%f|%v|%W|%b|%n|%x|%h'
squeue -j $run -o 'x %.12i %3j|%.10P|%a z'
squeue -j $run,$held -S i -O JobArrayID,StateCompact,Reason
squeue -j $run,$held -S i -O 'numtasks:3,cpus-per-task:.5x,requeue:8,restartcnt:.4 ,batchflag,exit_code,cluster:0'
squeue -h -j $run -O 'stdout:0 ,stderr:0 ,stdin:0'
SQUEUE_FORMAT='%j %T' squeue -j $run
scancel $held $run

## squeue and sacct: how jobs end
good=$(job -A root -J ends --wrap true); bad=$(job -A root -J ends --wrap 'exit 7')
killed=$(job -A root -J ends --wrap 'kill -9 $$'); stopped=$(job -A root -J ends --wrap 'touch up; exec sleep 100')
await 'test -e up'; scancel $stopped
for each in $good $bad $killed $stopped; do ended $each; done; reaches $stopped CANCELLED
all=$good,$bad,$killed,$stopped
squeue -j $all; squeue -t all -n ends -S i -o '%i %t %T %r %R'; squeue -h -t all -j $bad -O exit_code
sacct -j $all; sacct -b -j $bad; sacct -X --noheader --format=jobid,state%20 --job $all
sacct -X --parsable2 --clusters all --noheader --format=JobIdRaw,State --starttime now-2days --endtime now+1 --name ends
sacct -o JobID,State,NodeList --parsable2 -j $good -j $bad; sacct -nXp --delimiter=';' -j $all -s F,CD -E now+1 -o jobid
sacct -j $bad -n -X -o nodelist%-30,JobName%3; sacct -j $bad.batch -nP -o jobid,reason; sacct -nX --name ends -s R

## sacct: fields and steps
id=$(job -A root -J steps -n2 --mem=2G -t 90 --wrap 'srun true; srun -n1 -J second sh -c "exit 3"; srun -n1 -c1 sh -c "kill \$\$"; true')
ended $id; await "sacct -j $id | grep -F $id.2"
sacct -j $id
sacct -j $id -P -o jobid,jobidraw,user,uid,group,gid,ntasks,ncpus,reqcpus,nnodes,allocnodes,nodelist,reqmem,timelimit,timelimitraw
sacct -j $id -P -o submit,start,end,eligible,elapsed,cputime,qos,cluster,workdir,partition,reason
sacct -j $id -X -o reqtres%40,reqmem; sacct -j $id -nX -o reqmem --units=M; sacct -j $id -nX -o reqmem --noconvert
sacct -j $id.1 -n -o jobid,jobname,exitcode; sacct -j $id -o 'el,jobid%-15,alloc,user,time,st'

## arrays
id=$(job -A root -a 1-4,9 -H --wrap 'exit $((SLURM_ARRAY_TASK_ID == 3))')
await "sacct -n -j $id | grep PENDING"; sacct -nP -j $id -o jobid,state,nodelist,start,end
squeue -h -j ${id}_4 -o '%i %K'; squeue -h -j ${id}_3,${id}_4 -o %i
scontrol release ${id}_[2-3]; ended ${id}_2; ended ${id}_3
squeue -h -j $id -o '%i %t %r'; squeue -h -t all -j ${id}_3 -o '%i %t %K %F'
sacct -nP -j ${id}_3 -o jobid,jobname,state,exitcode
try scancel ${id}_4; squeue -h -j $id -o %i; try scancel "${id}_[1,9]"; squeue -h -j $id

## scancel: filters
one=$(job -H -J by-name --wrap true); two=$(job -H -J by-name -p short --wrap true); other=$(job -H -J spared --wrap true)
try scancel -n by-name -p short; squeue -h -j $one,$two,$other -S i -o %i
try scancel -t running -n by-name; try scancel -u $USER --name=by-name --state=PENDING; squeue -h -j $one,$two,$other -o %i
try scancel -n by-name $other; try scancel -Q --clusters=all $other; try scancel $other; try scancel -s USR1 $other

## scancel: signals and steps
cat > task <<'END'
#!/bin/bash
trap 'echo step >> heard' USR1 USR2; touch up; while :; do sleep 0.1; done
END
cat > script <<'END'
#!/bin/bash
trap 'echo script >> heard' USR1 USR2
srun -Q bash task 2>/dev/null &
while [ ! -e done ]; do sleep 0.1; done
END
id=$(job script); await 'test -e up'
squeue -s -j $id; squeue -h -s $id.0 -o '%i %A %j %N'
try scancel $id --signal USR1; await 'grep step heard'; try scancel -b -s SIGUSR2 $id; await 'grep script heard'; cat heard
try scancel $id.0; ended $id.0; sacct -nP -j $id.0 -o state,exitcode | sed 's/ by [0-9]*//'; squeue -h -j $id -o %T
try scancel -f -s URG $id; touch done

## scontrol: show job
id=$(job -J shown -A root -n2 --mem=300M -t 10 -o out --wrap 'sleep 100'); reaches $id RUNNING
array=$(job -A root -H -a 1-3%2 --mem=1G -o out --wrap true)
lines='JobId|UserId|JobState|Requeue|RunTime|SubmitTime|StartTime|NodeList|BatchHost|MinCPUsNode|WorkDir|StdErr|StdIn|StdOut'
scontrol show job $id | grep -E "^ *($lines)="; scontrol show jobid=$array | grep -E "^ *($lines)="
scontrol -o show job $id | grep -oE '(NumNodes|NumCPUs|NumTasks|CPUs/Task|Partition|Account|QOS|Nice)=[^ ]*'
scancel $id $array

## scontrol: hold, update, suspend
id=$(job --begin=now+1hour --wrap true); try scontrol uhold $id; squeue -h -j $id -o '%t %r %Q'
try scontrol suspend $id; try scontrol requeue $id
try scontrol update JobId=$id Partition=short Nice=7; squeue -h -j $id -o '%P %y'; scancel $id
id=$(job -H -t 5 --wrap 'sleep 100'); try scontrol update job=$id TimeLimit=20; squeue -h -j $id -o %l
try scontrol release $id; reaches $id RUNNING
try scontrol hold $id; try scontrol release $id; try scontrol resume $id; try scontrol update job=$id partition=short
try scontrol suspend $id; squeue -h -j $id -o '%t %T %R'; try scontrol resume $id; squeue -h -j $id -o %t
scancel $id; reaches $id CANCELLED; try scontrol hold $id 2>&1 | grep -v slurm_suspend

## time limits are whole minutes, and can be added to
id=$(job -H -t 10:01 --wrap true); squeue -h -j $id -o %l
for change in TimeLimit=0:30 TimeLimit=+1:30 timelimit+=10 TimeLimit=-1 TimeLimit-=2; do
    try scontrol update job $id $change; squeue -h -j $id -o %l
done
quietly scontrol update job $id TimeLimit=-60; squeue -h -j $id -o %l; scancel $id

## scontrol: requeue
id=$(job --open-mode=append -e /dev/null --wrap 'echo run ${SLURM_RESTART_COUNT:-0}; exec sleep 100')
await "grep run slurm-$id.out"; try scontrol requeue $id
# Slurm keeps it waiting for two minutes, and jsim starts it at once.
await "squeue -h -j $id -O restartcnt | grep 1"; head -1 slurm-$id.out; scancel $id
id=$(job --no-requeue --wrap 'sleep 100'); reaches $id RUNNING; quietly scontrol requeue $id; scancel $id

## scontrol: hosts, partitions and settings
scontrol show hostnames 'a[08-10],b,c[1,3]x[1-2]'; SLURM_NODELIST='n[1-2]' scontrol show hostname
scontrol show hostlist a1,a2,a3,b,a05,c09,c10; scontrol show hostlistsorted n3,n1,n2,m; scontrol ping
scontrol show partition | grep -oE '\b(PartitionName|Default|MaxTime|MaxNodes|Nodes|State|TotalCPUs|TotalNodes|TRES)=[^ ]*'
scontrol show node | grep -oE '\b(NodeName|CPUTot|RealMemory|Gres|Partitions|CfgTRES)=[^ ]*'
scontrol show config | grep -E '^(ClusterName|MinJobAge|MpiDefault) '

## sinfo
id=$(job --wrap 'sleep 100'); reaches $id RUNNING
sinfo; sinfo -l; sinfo -N; sinfo -Nl; sinfo -s; sinfo -R; sinfo -o %P; sinfo -h -p short; sinfo -p none; sinfo -t idle
sinfo -o '%R|%a|%l|%L|%D|%T|%n|%c|%m|%G|%f|%F|%A|%E|%z'; sinfo -h -o '%N %c'; sinfo -O partition,cpus:.6,memory -S -P
scancel $id

## errors
try squeue -j 9999; try squeue -h -j 9998,9999; try sacct -n -j 9999; try sacct -o bogus
try scancel; try scancel 9999; try scancel -Q 9999; try scancel -s USR1 9999
try scontrol show job 9999; try scontrol requeue 9999; try scontrol bogus; try scontrol show bogus; try scontrol hold
try scontrol show partition none; try scontrol show node none; try srun
for command in squeue scancel sacct scontrol sinfo srun; do quietly $command --bogus true; done
quietly squeue -j x; quietly squeue -t bogus; quietly squeue extra; quietly scancel x; quietly scancel -s BOGUS 1
quietly scancel -M other 9999; quietly sacct -nu $USER '|' tail -1; quietly sacct -s bogus; quietly sacct -S bogus
quietly sinfo -t bogus; quietly srun -p none true

## srun: outside a job
srun() { command srun -Q "$@"; }  # or Slurm says when the job has had to wait
try srun echo 'two  words'; printf 'a\nb\n' | srun tr ab xy; srun sh -c 'echo out; echo error >&2' 2>/dev/null
try srun -n2 -l sh -c 'exit 3'; srun -n3 -l sh -c 'echo $SLURM_PROCID of $SLURM_NTASKS' | sort
srun -c2 -J named -p short sh -c 'echo $SLURM_CPUS_PER_TASK $SLURM_JOB_NAME $SLURM_JOB_PARTITION $SLURM_STEP_ID $PWD'
mkdir below; srun -D below pwd; A=1 B=2 srun --export=A,C=3 /bin/sh -c 'echo $A,$B,$C'
(unset LANG; srun sh -c 'echo ${LC_CTYPE-none}')
quietly srun no-such-program; quietly srun sh -c 'kill $$'
id=$(srun -A root printenv SLURM_JOB_ID); ended $id; sacct -j $id

## srun: steps
cat > script <<'END'
#!/bin/bash
try() { "$@"; echo "exit $?"; }
try srun -n5 true; try srun -n2 -c3 true; try srun -N2 true; try srun --gpus=1 true
try srun -n3 sh -c 'exit $SLURM_PROCID' 2>&1 | sort
srun -l hostname -s | sort; printf 'a\nb' | srun -n2 -l cat | sort; echo only | srun -n2 -l -i 1 cat
srun -n11 -O -l echo | sort | head -2
srun -n1 -c2 env | grep -E '^SLURM_(STEP_?ID|STEP_N|STEP_T|NTASKS|NPROCS|TASKS_|CPUS_|PROCID|LOCALID|NODEID|GTIDS)' | sort
srun -n2 -o 'out-%j-%s-%2t' -e errors sh -c 'echo $SLURM_PROCID; echo wrong >&2'; tail out-* errors
srun -n2 -o both sh -c 'echo out; echo error >&2'; srun -n1 --open-mode=append -o both echo more; sort both
srun -K -n2 sh -c '[ $SLURM_PROCID = 0 ] && sleep 0.5 && exit 4; exec sleep 100' 2>/dev/null; echo "exit $?"
srun -n1 /etc/passwd 2>/dev/null; echo "exit $?"
try srun -n1 -o /none/out true
END
sbatch -Q -W -n4 -o out script; cat out

## srun: steps share the job's CPUs
cat > script <<'END'
#!/bin/bash
srun -Q -n1 --exact sh -c 'touch one; until [ -e go ]; do sleep 0.1; done' &
srun -Q -n1 --exact sh -c 'touch two; until [ -e go ]; do sleep 0.1; done' &
until [ -e one ] && [ -e two ]; do sleep 0.1; done
srun -n1 --overlap echo beside them
touch go; wait
END
sbatch -Q -W -n2 -o out script; cat out
