-- For wrk.py. Arguments: a file of requests, each ended by a NUL, and a text that every reply must hold.
local requests, turn, wanted, worker = {}, 0, nil, nil
right, wrong = 0, 0

function setup(thread)
  worker = thread
end

function init(arguments)
  for each in io.open(arguments[1], "rb"):read("*a"):gmatch("(%Z+)%z") do
    requests[#requests + 1] = each
  end
  wanted = arguments[2]
end

function request()
  turn = turn % #requests + 1
  return requests[turn]
end

function response(status, headers, body)
  if status == 200 and body:find(wanted, 1, true) then
    right = right + 1
  else
    wrong = wrong + 1
  end
end

function done(summary)
  local errors = summary.errors
  local lost = errors.connect + errors.read + errors.write + errors.timeout
  print(string.format("tally %d %d %d", worker:get("right"), worker:get("wrong") + lost, summary.duration))
end
