"""A model of your own: a recurrent network with a differentiable stack, after Joulin and Mikolov (2015).

At each word a controller pushes a vector, pops one or leaves the stack alone. It does all three in proportions
that it learns, and reads the top of the stack at the next word. The paper's controller is a simple recurrent
network and its stacks hold numbers; here the controller is a GRU and one stack holds vectors.

Name this file in a sweep file and set `cell: stack_rnn`. `stack_depth` and `stack_width` become settings.
"""

import torch
from torch import nn

import hiersweep


class StackCell(nn.Module):
    def __init__(self, hidden_size, stack_width):
        super().__init__()
        self.controller = nn.GRUCell(hidden_size + stack_width, hidden_size)
        self.action = nn.Linear(hidden_size, 3)
        self.value = nn.Linear(hidden_size, stack_width)

    def forward(self, x, h, stack):
        """The stack is sentences × depth × width, with its top first."""
        h = self.controller(torch.cat([x, stack[:, 0]], 1), h)
        push, pop, stay = self.action(h).softmax(1)[..., None, None].unbind(1)
        pushed = torch.cat([self.value(h).tanh()[:, None], stack[:, :-1]], 1)
        popped = nn.functional.pad(stack[:, 1:], (0, 0, 0, 1))
        return h, push * pushed + pop * popped + stay * stack


@hiersweep.model("stack_rnn")
class StackRNN(nn.Module):
    """An encoder-decoder, whose decoder takes over the encoder's state and stack."""

    def __init__(self, vocabulary_size: int, hidden_size: int, stack_depth: int = 16, stack_width: int = 32):
        super().__init__()
        self.stack_shape = stack_depth, stack_width
        self.embedding = nn.Embedding(vocabulary_size, hidden_size)
        self.encoder, self.decoder = StackCell(hidden_size, stack_width), StackCell(hidden_size, stack_width)
        self.out = nn.Linear(hidden_size, vocabulary_size)

    def encode(self, source):
        words, states = self.embedding(source), []
        h, stack = torch.zeros_like(words[:, 0]), words.new_zeros(len(words), *self.stack_shape)
        for x in words.flip(1).unbind(1):  # backwards, which leaves the first word on top
            h, stack = self.encoder(x, h, stack)
            states.append(h)
        return h, stack, torch.stack(states[::-1], 1)

    def hidden_states(self, source):
        """Optional: what a loaded model gives for each layer."""
        return [self.encode(source)[2]]

    def forward(self, source, previous):
        (h, stack, _), states = self.encode(source), []
        for x in self.embedding(previous).unbind(1):
            h, stack = self.decoder(x, h, stack)
            states.append(h)
        return self.out(torch.stack(states, 1))
