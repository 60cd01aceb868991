"""Particular samples make the script raise an error that no other cause covers.

A record lacks a key, a label is null or spelt in another way, or the script's own assertion refuses
a value. The error names none of them, and the run dies at the first.
"""

EXAMPLE = """
    from torch.utils.data import DataLoader, Dataset

    CLASSES = {"cat": 0, "dog": 1}
    labels = ["Dog" if i == 31 else "dog" for i in range(40)]

    class Pets(Dataset):
        def __len__(self):
            return len(labels)

        def __getitem__(self, i):
            return CLASSES[labels[i]]

    for batch in DataLoader(Pets(), batch_size=4):
        pass
"""
FIX = ("CLASSES[labels[i]]", "CLASSES[labels[i].lower()]")
NEEDS_ALL_SAMPLES = True
